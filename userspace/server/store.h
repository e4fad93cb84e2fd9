/* SPDX-License-Identifier: MIT */
/*
 * The server's way to the cache, or to the overlay while that is open. A change
 * to one key that the module has no operation for is a read, then a write on
 * condition that the version is still the same.
 */
#ifndef SERVER_STORE_H
#define SERVER_STORE_H

#include "util/operands.h"
#include "command.h"

/* Each operation gets a result, also if the call as a whole fails. */
void store_submit(struct kcache_op *ops, size_t count);
int store_exec(struct kcache_op *op);
/* See kcache_exec_alloc(). */
int store_exec_alloc(struct kcache_op *op, char **value);
bool store_is_replica(void);
/*
 * Whether the cache is over a lowered maxmemory, with nothing left to evict. A limit that
 * others lower is noticed within a second; after store_notice_settings(), at once.
 */
bool store_is_over_limit(int64_t now_ms);
void store_notice_settings(void);

/* A key as it was at one moment. A missing one has no bytes, version 0 and no deadline. */
struct item {
	char *data;		/* from malloc(), with a zero byte after it */
	size_t len;
	uint64_t version;
	int64_t deadline;
	uint32_t mark;		/* KCACHE_F_DISPOSABLE or 0, for a set that keeps the key as it is */
};

static inline struct resp_str item_value(const struct item *item)
{
	return (struct resp_str){ item->data ? item->data : "", item->len };
}

/* @item is zeroed or was loaded before. A missing key is no error. @flags may be KCACHE_F_PEEK. */
int item_load(struct item *item, unsigned int db, struct resp_str key, uint32_t flags);
void item_free(struct item *item);
/* Free @to, give it what @from has, and leave that empty. */
void item_move(struct item *to, struct item *from);
#define SCOPED_ITEM(name) struct item name __attribute__((cleanup(item_free))) = {}

/* These give -ECANCELED unless the key is at the version. The first puts the new one in its place. */
int store_replace(unsigned int db, struct resp_str key, uint64_t *version, struct resp_str value,
		  struct expiry expiry);
int store_remove(unsigned int db, struct resp_str key, uint64_t version);

/*
 * Whether to read again after *@result. A key that others never leave alone
 * must not hold up the server, so after a second that becomes -EAGAIN.
 * *@give_up_ms starts as 0.
 */
bool keep_trying(int *result, int64_t *give_up_ms);

#endif
