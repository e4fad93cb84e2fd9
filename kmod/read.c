// SPDX-License-Identifier: GPL-2.0
/*
 * Get and stat. The lock is for a large value, whose pages need a reference; for
 * reclaiming a dead key; and for a reader that keeps losing to writers.
 */

#include "read.h"

#define LOCKLESS_TRIES	3

/* @epoch was read before the table was, @stripe_count together with the value. */
void kcache_reply_stamp(struct kcache_request *req, u64 epoch, u64 stripe_count)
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

static noinline int read_locked(struct kcache_request *req)
{
	u64 epoch = kcache_stamps_read(req->cache, KCACHE_EPOCH);
	bool with_value = req->op->opcode == KCACHE_OP_GET;
	int err = kcache_value_prepare(req);
	u32 flags = req->op->flags;
	struct kcache_entry *entry;
	struct kcache_place place;

	if (err)
		return err;
	kcache_request_lock(req, &place);
	entry = kcache_request_find(req, &place, &req->key, false);
	kcache_reply_entry(req, flags, entry);
	err = !entry ? -ENOENT : with_value ? kcache_value_capture(req, entry) : 0;
	if (err != -ENOBUFS)
		kcache_count_lookup(req, flags, entry);
	if (!err && with_value && !(flags & KCACHE_F_PEEK))
		kcache_entry_touch(req->cache, entry);
	if (!err && flags & KCACHE_F_STAMP)
		kcache_reply_stamp(req, epoch,
				   kcache_stamps_read(req->cache, kcache_stripe(req->key.hash)));
	kcache_place_unlock(&place);
	return err ?: kcache_value_deliver(req);
}

/* Get, or stat, after a try that came to @why. */
int kcache_read_again(struct kcache_request *req, int why)
{
	u32 flags = req->op->flags | (req->op->opcode == KCACHE_OP_GET ? 0 : KCACHE_F_NO_VALUE);
	u32 room = sizeof(req->out_buffer.small);
	u8 *bytes = req->out_buffer.small;
	unsigned int tries;

	for (tries = 0; tries < LOCKLESS_TRIES && why != KCACHE_READ_NEEDS_LOCK; tries++) {
		if (why == KCACHE_READ_NEEDS_BUFFER) {
			room = KCACHE_BUFFER_MAX;
			bytes = kcache_buffer_get(&req->out_buffer, room);
			if (!bytes)
				return -ENOMEM;
		}
		why = kcache_read_lockless(req, req->op, flags, bytes, room);
		if (why >= -MAX_ERRNO)
			return why;
	}
	return read_locked(req);
}

int kcache_read(struct kcache_request *req)
{
	return kcache_read_again(req, KCACHE_READ_DISTURBED);
}
