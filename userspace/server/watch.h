/* SPDX-License-Identifier: MIT */
/* The keys that clients WATCH. */
#ifndef SERVER_WATCH_H
#define SERVER_WATCH_H

#include "server.h"

int watch_add(struct client *client, struct resp_str key);
/* 1 if any of the client's keys has changed, 0 if none has, or an error. */
int watch_check(struct client *client);
void watch_clear(struct client *client);
/* Told of every operation that the server has run. */
void watch_notice(const struct kcache_op *ops, size_t count);

#endif
