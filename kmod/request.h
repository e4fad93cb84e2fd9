/* SPDX-License-Identifier: GPL-2.0 */
/* One operation on its way through the module. */
#ifndef _KCACHE_REQUEST_H
#define _KCACHE_REQUEST_H

#include "buffer.h"
#include "place.h"
#include "room.h"

/* Part of a value, taken under a lock in order to be copied out after it. */
struct kcache_capture {
	struct kcache_blob *blob;
	const u8 *tail;
	u32 blob_offset;
	u32 blob_len;
	u32 tail_len;
};

/* What a write found missing when it returned -EAGAIN. */
enum kcache_lack {
	KCACHE_LACK_TABLE,
	KCACHE_LACK_SEGMENT,
	KCACHE_LACK_SEGMENT_AND_NODE,
	KCACHE_LACK_SLOT,	/* plus the class */
};

/**
 * struct kcache_request - An operation that has been checked, and its working state
 * @cache: The cache.
 * @client: Who asks.
 * @op: A copy of the operation. Its reply starts as that for a missing key.
 * @key: Its key.
 * @value: The small value of a set, if its batch has brought that in; else NULL.
 * @now: The time, or 0 if it has not been read. See kcache_request_now().
 * @now_jiffies: When it was.
 * @room: For a write that needs memory.
 * @lack: What it needs: &enum kcache_lack.
 * @crowded: There is no memory to split its segment.
 * @capture: The value that it returns.
 * @key_buffer: For a key that is not inline.
 * @in_buffer: For bytes that come in. They are here before any lock is taken.
 * @out_buffer: For bytes that go out, until the lock is released.
 *
 * One request serves all the operations of a batch in turn.
 */
struct kcache_request {
	struct kcache *cache;
	struct kcache_client *client;
	struct kcache_op *op;
	struct kcache_key key;
	const u8 *value;
	u64 now;
	unsigned long now_jiffies;
	struct kcache_room room;
	unsigned int lack;
	bool crowded;
	struct kcache_capture capture;
	struct kcache_buffer key_buffer;
	struct kcache_buffer in_buffer;
	struct kcache_buffer out_buffer;
};

/* Milliseconds that a batch's clock cannot fall behind within one tick. */
#define KCACHE_CLOSE_CALL	1000

/* A batch reads the clock again only after a tick, as when something has slept. */
static inline u64 kcache_request_now(struct kcache_request *req)
{
	if (!req->now || time_after(jiffies, req->now_jiffies)) {
		req->now_jiffies = jiffies;
		req->now = kcache_now();
	}
	return req->now;
}

/* An earlier reading of the clock will do only where it cannot give a wrong answer. */
static __always_inline bool kcache_is_dead(struct kcache_request *req, u64 deadline)
{
	if (deadline == KCACHE_NEVER)
		return false;
	if (unlikely(deadline - req->now <= KCACHE_CLOSE_CALL))
		req->now = 0;
	return deadline < kcache_request_now(req);
}

/* Look for a live key. A dead one is reclaimed, unless it is a replica's to keep. */
static __always_inline struct kcache_entry *
kcache_request_find(struct kcache_request *req, struct kcache_place *place,
		    const struct kcache_key *key, bool writes)
{
	struct kcache_entry *entry = kcache_place_find(place, key);

	if (!entry || likely(!kcache_is_dead(req, kcache_entry_deadline(entry))))
		return entry;
	if (writes || !kcache_is(req->cache, KCACHE_REPLICA))
		kcache_place_expire(place, key, req->now);
	place->entry = NULL;
	return NULL;
}

static __always_inline void kcache_request_lock(struct kcache_request *req,
						struct kcache_place *place)
	__acquires(&kcache_srcu) __acquires(&place->seg->lock)
{
	kcache_place_lock(place, req->cache, req->key.db, kcache_hash_position(req->key.hash));
}

s64 kcache_unix_offset(void);

static __always_inline s64 kcache_reply_ttl(struct kcache_request *req, u32 flags, u64 deadline)
{
	if (deadline == KCACHE_NEVER)
		return KCACHE_NO_TTL;
	if (flags & KCACHE_F_ABSTIME)
		return deadline + kcache_unix_offset();
	return max_t(s64, deadline - kcache_request_now(req), 0);
}

/* Describe @entry, or the lack of one, in the reply to an operation with @flags. */
static __always_inline void kcache_reply_entry(struct kcache_request *req, u32 flags,
					       struct kcache_entry *entry)
{
	struct kcache_reply *reply = &req->op->reply;

	if (!(flags & KCACHE_F_GET))
		reply->size = entry ? kcache_entry_value_len(entry) : -1;
	reply->version = entry ? kcache_entry_version(entry) : 0;
	reply->ttl_ms =
		kcache_reply_ttl(req, flags, entry ? kcache_entry_deadline(entry) : KCACHE_NEVER);
}

static __always_inline void kcache_count_lookup(struct kcache_request *req, u32 flags, bool hit)
{
	if (flags & KCACHE_F_PEEK)
		return;
	if (hit)
		kcache_count(req->cache, KCACHE_HITS);
	else
		kcache_count(req->cache, KCACHE_MISSES);
}

/* The operations. Each returns the reply's result. */
int kcache_read(struct kcache_request *req);
int kcache_set(struct kcache_request *req);
int kcache_set_plain(struct kcache_request *req);
int kcache_del(struct kcache_request *req);
int kcache_expire(struct kcache_request *req);
int kcache_persist(struct kcache_request *req);
int kcache_incr(struct kcache_request *req);
int kcache_append(struct kcache_request *req);
int kcache_rename(struct kcache_request *req);
int kcache_scan(struct kcache_request *req);
int kcache_del_prefix(struct kcache_request *req);
int kcache_random_key(struct kcache_request *req);
int kcache_flush_op(struct kcache_request *req);
int kcache_lease(struct kcache_request *req);
int kcache_release(struct kcache_request *req);

#endif /* _KCACHE_REQUEST_H */
