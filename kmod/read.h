/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Reading a small value with no lock: find the entry, copy it to a kernel buffer,
 * and check that the segment's sequence count has not moved. Until then every
 * byte may be another key's, so nothing is followed or shown to anyone.
 */
#ifndef _KCACHE_READ_H
#define _KCACHE_READ_H

#include "rank.h"
#include "stamps.h"
#include "value.h"

/* Not part of the ABI: what makes a get a stat. */
#define KCACHE_F_NO_VALUE	BIT(31)

/* Why a look without the lock gave no answer. They are no errno, and no length. */
enum {
	KCACHE_READ_DISTURBED = -MAX_ERRNO - 1,
	KCACHE_READ_NEEDS_BUFFER = -MAX_ERRNO - 2,
	KCACHE_READ_NEEDS_LOCK = -MAX_ERRNO - 3,
};

int kcache_read_again(struct kcache_request *req, int why);
void kcache_reply_stamp(struct kcache_request *req, u64 epoch, u64 stripe_count);

/*
 * Under kcache_srcu. Copies the value to @bytes, if there is @room for it.
 * Fills in the reply and returns the length, or an error.
 */
static __always_inline int kcache_glimpse(struct kcache_request *req, struct kcache_op *op,
					  const struct kcache_key *key, u32 flags, u8 *bytes,
					  u32 room)
{
	bool with_value = !(flags & KCACHE_F_NO_VALUE);
	struct kcache *cache = req->cache;
	u64 epoch = flags & KCACHE_F_STAMP ? kcache_stamps_read(cache, KCACHE_EPOCH) : 0;
	struct kcache_table *table = kcache_table(cache, key->db);
	u32 position = kcache_hash_position(key->hash), shape, size, start, len = 0;
	u64 version, deadline, stripe_count = 0;
	struct kcache_segment *seg;
	struct kcache_entry *entry;
	unsigned int seq, slot;
	bool fits;

	if (unlikely(!table))
		return -ENOENT;
	seg = kcache_table_segment(table, position);
	kcache_debug_yield();
	seq = raw_seqcount_begin(&seg->seq);
	if (unlikely(!kcache_segment_covers(seg, position)))
		return KCACHE_READ_DISTURBED;
	entry = kcache_segment_find(seg, key, &seq, &slot, &shape);
	if (!entry)
		return read_seqcount_retry(&seg->seq, seq) ? KCACHE_READ_DISTURBED : -ENOENT;
	if (unlikely(shape & KCACHE_SHAPE_LARGE))
		return KCACHE_READ_NEEDS_LOCK;

	size = kcache_shape_inline_len(shape);
	fits = !with_value || !kcache_value_window(op, flags, size, &start, &len);
	if (with_value && likely(fits)) {
		if (unlikely(len > room))
			return KCACHE_READ_NEEDS_BUFFER;
		/* Like all that is read up to the sequence check, this may be rubbish. */
		data_race(memcpy(bytes, entry->data + key->len + start, len));
	}
	kcache_debug_yield();
	version = data_race(kcache_entry_version(entry));	/* likewise */
	deadline = data_race(kcache_entry_deadline(entry));	/* likewise */
	if (flags & KCACHE_F_STAMP)
		stripe_count = kcache_stamps_read(cache, kcache_stripe(key->hash));
	if (unlikely(read_seqcount_retry(&seg->seq, seq)))
		return KCACHE_READ_DISTURBED;
	if (unlikely(kcache_is_dead(req, deadline)))
		return KCACHE_READ_NEEDS_LOCK;

	op->reply.size = size;
	op->reply.version = version;
	if (deadline != KCACHE_NEVER)
		op->reply.ttl_ms = kcache_reply_ttl(req, flags, deadline);
	if (unlikely(!fits))
		return -ENOBUFS;
	if (flags & KCACHE_F_STAMP)
		kcache_reply_stamp(req, epoch, stripe_count);
	kcache_debug_yield();
	if (with_value && !(flags & KCACHE_F_PEEK))
		kcache_entry_touch(cache, entry);
	return len;
}

/* One try without the lock. Returns the operation's result, or why there is none. */
static __always_inline int kcache_read_to(struct kcache_request *req, struct kcache_op *op,
					  u32 flags, u8 *bytes, u32 room)
{
	int idx = srcu_read_lock(&kcache_srcu);
	int len = kcache_glimpse(req, op, &req->key, flags, bytes, room);

	srcu_read_unlock(&kcache_srcu, idx);
	/* After ENOBUFS the client asks again, and that is still one lookup. */
	if (likely(len >= 0) || len == -ENOENT)
		kcache_count_lookup(req, flags, len >= 0);
	return len;
}

/* The same, and on to user space. */
static __always_inline int kcache_read_lockless(struct kcache_request *req, struct kcache_op *op,
						u32 flags, u8 *bytes, u32 room)
{
	int len = kcache_read_to(req, op, flags, bytes, room);

	return len > 0 && copy_to_user(u64_to_user_ptr(op->buf), bytes, len) ? -EFAULT : len;
}

#endif /* _KCACHE_READ_H */
