/* SPDX-License-Identifier: MIT */
/* Where a server is. */
#ifndef FOLLOW_ADDRESS_H
#define FOLLOW_ADDRESS_H

#include "resp/resp.h"

#define HOST_MAX	256
#define ADDRESS_TEXT_MAX (HOST_MAX + sizeof("[]:65535"))

struct address {
	char host[HOST_MAX];	/* an IPv6 address has no brackets */
	uint16_t port;
};

struct url {
	bool tls;
	char user[256];
	struct address address;
	unsigned int db;
	bool names_db;
};

/* Returns NULL or what is wrong, without quoting @text, which may hold a password. */
const char *parse_url(const char *text, struct url *url);
/* Copy a name or a numeric address, which may be empty, to HOST_MAX bytes. */
bool parse_host(struct resp_str text, char *host);
bool is_numeric(const char *host);
/* "HOST:PORT" as Redis writes it: IPv6 without brackets, and perhaps no host. */
bool parse_endpoint(struct resp_str text, struct address *address);
/* Returns @text, of ADDRESS_TEXT_MAX bytes. */
const char *format_address(char *text, const struct address *address);

#endif
