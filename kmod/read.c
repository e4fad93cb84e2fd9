// SPDX-License-Identifier: GPL-2.0
/*
 * Reading a key.
 *
 * A small value is read with no lock: find the entry, copy it to a kernel
 * buffer, and check that the segment's sequence count has not moved. Until then
 * every byte may be another key's, so nothing is followed or shown to anyone.
 * The lock is for a large value, whose pages need a reference; for reclaiming a
 * dead key; and for a reader that keeps losing to writers.
 */

#include "rank.h"
#include "stamps.h"
#include "value.h"

#define LOCKLESS_TRIES	3

/* What one look without the lock came to. */
enum glimpse {
	FOUND,
	MISSING,
	DISTURBED,
	NEEDS_BUFFER,
	NEEDS_LOCK,
};

/* A small value, as it was at one moment. */
struct snapshot {
	struct kcache_entry *entry;
	u8 *bytes;
	u64 version;
	u64 deadline;
	u64 stripe_count;
	u32 size;
	u32 len;
	int err;
};

static __always_inline enum glimpse glimpse(struct kcache_request *req, struct kcache_table *table,
					    struct snapshot *snap, bool with_value)
{
	u32 position = kcache_hash_position(req->key.hash), shape, start;
	struct kcache_segment *seg = kcache_table_segment(table, position);
	unsigned int seq, slot;

	kcache_debug_yield();
	seq = raw_seqcount_begin(&seg->seq);
	if (unlikely(!kcache_segment_covers(seg, position)))
		return DISTURBED;
	snap->entry = kcache_segment_find(seg, &req->key, &seq, &slot, &shape);
	if (!snap->entry)
		return read_seqcount_retry(&seg->seq, seq) ? DISTURBED : MISSING;
	if (unlikely(shape & KCACHE_SHAPE_LARGE))
		return NEEDS_LOCK;

	snap->size = kcache_shape_inline_len(shape);
	snap->version = data_race(kcache_entry_version(snap->entry));
	snap->deadline = data_race(kcache_entry_deadline(snap->entry));
	snap->err = with_value ? kcache_value_window(req->op, snap->size, &start, &snap->len) : 0;
	kcache_debug_yield();
	if (with_value && likely(!snap->err)) {
		snap->bytes = kcache_buffer_try(&req->out_buffer, snap->len);
		if (unlikely(!snap->bytes))
			return NEEDS_BUFFER;
		data_race(memcpy(snap->bytes, snap->entry->data + req->key.len + start, snap->len));
	}
	if (unlikely(req->op->flags & KCACHE_F_STAMP))
		snap->stripe_count = kcache_stamps_read(req->cache, kcache_stripe(req->key.hash));
	if (unlikely(read_seqcount_retry(&seg->seq, seq)))
		return DISTURBED;
	return unlikely(kcache_is_dead(req, snap->deadline)) ? NEEDS_LOCK : FOUND;
}

static __always_inline bool is_use(const struct kcache_op *op, bool with_value)
{
	return with_value && !(op->flags & KCACHE_F_PEEK);
}

/* @epoch was read before the table was, @stripe_count together with the value. */
static void reply_stamp(struct kcache_request *req, u64 epoch, u64 stripe_count)
{
	struct kcache_reply *reply = &req->op->reply;

	if (kcache_is(req->cache, KCACHE_VOUCHED)) {
		/* One less, as the caller's clock does not round down to milliseconds. */
		s64 fresh_ms = READ_ONCE(req->cache->fresh_until) - kcache_request_now(req) - 1;

		if (fresh_ms <= 0)
			return;
		if (reply->ttl_ms == KCACHE_NO_TTL || reply->ttl_ms > fresh_ms)
			reply->ttl_ms = fresh_ms;
	}
	if (epoch % 2 == 0)
		reply->stamp = KCACHE_STAMP(kcache_stripe(req->key.hash), epoch + stripe_count);
}

static noinline int read_locked(struct kcache_request *req, bool with_value, u64 epoch)
{
	int err = kcache_value_prepare(req);
	struct kcache_entry *entry;
	struct kcache_place place;

	if (err)
		return err;
	kcache_request_lock(req, &place);
	entry = kcache_request_find(req, &place, &req->key, false);
	kcache_count_lookup(req, entry);
	kcache_reply_entry(req, entry);
	err = !entry ? -ENOENT : with_value ? kcache_value_capture(req, entry) : 0;
	if (!err && is_use(req->op, with_value))
		kcache_entry_touch(req->cache, entry);
	if (!err && req->op->flags & KCACHE_F_STAMP)
		reply_stamp(req, epoch, kcache_stamps_read(req->cache, kcache_stripe(req->key.hash)));
	kcache_place_unlock(&place);
	return err ?: kcache_value_deliver(req);
}

static __always_inline int read_key(struct kcache_request *req, bool with_value)
{
	struct snapshot snap __uninitialized;
	struct kcache *cache = req->cache;
	unsigned int tries = LOCKLESS_TRIES;
	struct kcache_op *op = req->op;
	enum glimpse seen;
	u64 epoch = 0;

	if (unlikely(op->flags & KCACHE_F_STAMP))
		epoch = kcache_stamps_read(cache, KCACHE_EPOCH);
	for (;;) {
		int idx = srcu_read_lock(&kcache_srcu);
		struct kcache_table *table = kcache_table(cache, req->key.db);

		seen = likely(table) ? glimpse(req, table, &snap, with_value) : MISSING;
		if (seen == FOUND && likely(!snap.err) && is_use(op, with_value)) {
			kcache_debug_yield();
			kcache_entry_touch(cache, snap.entry);
		}
		srcu_read_unlock(&kcache_srcu, idx);

		if (likely(seen == FOUND || seen == MISSING))
			break;
		if (seen == NEEDS_LOCK || !--tries)
			return read_locked(req, with_value, epoch);
		if (seen == NEEDS_BUFFER && !kcache_buffer_grow(&req->out_buffer))
			return -ENOMEM;
	}

	kcache_count_lookup(req, seen == FOUND);
	if (seen == MISSING)
		return -ENOENT;
	op->reply.size = snap.size;
	kcache_reply(req, snap.version, snap.deadline);
	if (!with_value || unlikely(snap.err))
		return snap.err;
	if (unlikely(op->flags & KCACHE_F_STAMP))
		reply_stamp(req, epoch, snap.stripe_count);
	return copy_to_user(u64_to_user_ptr(op->buf), snap.bytes, snap.len) ? -EFAULT : snap.len;
}

int kcache_get(struct kcache_request *req)
{
	return read_key(req, true);
}

int kcache_stat(struct kcache_request *req)
{
	return read_key(req, false);
}
