/* SPDX-License-Identifier: MIT */
/* What the server knows of the room in the cache. Asking the module is slow: it takes a report. */
#ifndef SERVER_ROOM_H
#define SERVER_ROOM_H

#include "server.h"

/* How many operations have failed for want of memory. */
extern uint64_t room_refusals;

/* Told of every operation that the server has run. */
void room_notice(const struct kcache_op *ops, size_t count);
/* After a change to the cache's settings. */
void room_reconsider(void);
/* Whether writes that take memory are known to fail for now. */
bool room_is_exhausted(int64_t now_ms);
/* Whether so many writes, of @bytes in all, will fit unless others take the room first. */
bool room_is_ample(size_t writes, size_t bytes);

#endif
