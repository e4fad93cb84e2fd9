/* SPDX-License-Identifier: MIT */
#ifndef SERVER_SCAN_H
#define SERVER_SCAN_H

#include "keymap.h"
#include "server.h"

/* Add every key of @db to @keys. */
int scan_database(struct client *client, unsigned int db, struct keymap *keys);

#endif
