/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_EXPIRES_H
#define _KCACHE_EXPIRES_H

#include "segment.h"

/**
 * struct kcache_expires - A table's index of the keys that have a deadline
 * @earliest: That of the first segment, or %KCACHE_NEVER. Read without the lock.
 * @lock: Protects the rest, and with the segment's own lock its @earliest.
 * @segments: The segments that hold such keys, by their @earliest.
 */
struct kcache_expires {
	u64 earliest;
	spinlock_t lock; /* see above */
	struct rb_root_cached segments;
};

void kcache_expires_init(struct kcache_expires *expires);
void kcache_expires_requeue(struct kcache *cache, struct kcache_expires *expires,
			    struct kcache_segment *seg, u64 earliest);
void kcache_expires_refresh(struct kcache *cache, struct kcache_expires *expires,
			    struct kcache_segment *seg);
bool kcache_expires_due(struct kcache_expires *expires, u64 now, u32 *position);
bool kcache_expires_random(struct kcache_expires *expires, u64 random, u32 *position);

static inline bool kcache_expires_empty(const struct kcache_expires *expires)
{
	return READ_ONCE(expires->earliest) == KCACHE_NEVER;
}

/* These two leave the segment's place in the index to the caller. */
static inline void kcache_expires_mark(struct kcache_segment *seg, unsigned int slot, u64 deadline)
{
	struct kcache_bucket *bucket = kcache_slot_bucket(seg, slot);

	lockdep_assert_held(&seg->lock);

	if (deadline == KCACHE_NEVER)
		return;
	bucket->timed |= BIT(slot % KCACHE_BUCKET_SLOTS);
	if (deadline < bucket->earliest)
		bucket->earliest = deadline & KCACHE_BOUND_MAX;
	WRITE_ONCE(seg->nr_timed, seg->nr_timed + 1);
}

static inline void kcache_expires_unmark(struct kcache_segment *seg, unsigned int slot)
{
	struct kcache_bucket *bucket = kcache_slot_bucket(seg, slot);

	lockdep_assert_held(&seg->lock);

	if (!(bucket->timed & BIT(slot % KCACHE_BUCKET_SLOTS)))
		return;
	bucket->timed &= ~BIT(slot % KCACHE_BUCKET_SLOTS);
	if (!bucket->timed)
		bucket->earliest = KCACHE_BOUND_MAX;
	WRITE_ONCE(seg->nr_timed, seg->nr_timed - 1);
}

/* Record that the entry in @slot now has @deadline, which is %KCACHE_NEVER if it is leaving. */
static inline void kcache_expires_update(struct kcache *cache, struct kcache_expires *expires,
					 struct kcache_segment *seg, unsigned int slot,
					 u64 deadline)
{
	if (deadline == KCACHE_NEVER && !seg->nr_timed)
		return;
	kcache_expires_unmark(seg, slot);
	kcache_expires_mark(seg, slot, deadline);
	if (unlikely(deadline < seg->earliest || !seg->nr_timed))
		kcache_expires_requeue(cache, expires, seg, deadline);
}

#endif /* _KCACHE_EXPIRES_H */
