/* SPDX-License-Identifier: MIT */
#ifndef SERVER_SCAN_H
#define SERVER_SCAN_H

#include "server.h"

struct key_list {
	struct resp_buf bulks;	/* the keys, as they stand in a reply */
	size_t count;
	struct resp_str *keys;	/* after key_list_index() */
};

/* Add every key of @db, some perhaps twice. */
int key_list_add_db(struct key_list *list, struct client *client, unsigned int db);
/* Fill in @keys, without repeats. */
int key_list_index(struct key_list *list);
void key_list_free(struct key_list *list);

#endif
