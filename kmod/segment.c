// SPDX-License-Identifier: GPL-2.0
/*
 * Entering and leaving a segment. An entry whose bucket is full goes to the next
 * that is not, and each bucket that it passes counts it. So a lookup knows where
 * to stop, and a removal leaves no tombstone.
 */

#include "memory.h"
#include "segment.h"

/* @seg is a zeroed page. */
void kcache_segment_init(struct kcache_segment *seg)
{
	unsigned int b;

	BUILD_BUG_ON(sizeof(struct kcache_bucket) != 64);
	BUILD_BUG_ON(BIT_ULL(48) * KCACHE_SLOT_ALIGN != BIT_ULL(KCACHE_PHYS_BITS));

	spin_lock_init(&seg->lock);
	seqcount_spinlock_init(&seg->seq, &seg->lock);
	seg->earliest = KCACHE_NEVER;
	for (b = 0; b < KCACHE_BUCKETS; b++)
		seg->buckets[b].earliest = KCACHE_NEVER;
}

/* Make @slot lead to @entry. */
void kcache_segment_point(struct kcache_segment *seg, unsigned int slot,
			  struct kcache_entry *entry)
{
	struct kcache_bucket *bucket = kcache_slot_bucket(seg, slot);
	u64 handle = virt_to_phys(entry) / KCACHE_SLOT_ALIGN;

	kcache_segment_change(seg);
	WRITE_ONCE(bucket->low[slot % KCACHE_BUCKET_SLOTS], handle);
	kcache_debug_delay();
	WRITE_ONCE(bucket->high[slot % KCACHE_BUCKET_SLOTS], handle >> 32);
}

static void count_overflow(struct kcache_bucket *bucket, int change)
{
	if (bucket->overflow != U8_MAX)
		WRITE_ONCE(bucket->overflow, bucket->overflow + change);
}

/* The segment must not be full. Returns the entry's slot. */
unsigned int kcache_segment_insert(struct kcache_segment *seg, u64 hash,
				   struct kcache_entry *entry)
{
	unsigned int b = kcache_hash_bucket(hash), i;
	u64 empty;

	kcache_segment_change(seg);
	while (!(empty = kcache_bucket_match(&seg->buckets[b], 0))) {
		count_overflow(&seg->buckets[b], 1);
		b = kcache_next_bucket(b);
	}
	i = __ffs64(empty) / BITS_PER_BYTE;
	kcache_segment_point(seg, b * KCACHE_BUCKET_SLOTS + i, entry);
	WRITE_ONCE(seg->buckets[b].tags[i], kcache_hash_tag(hash));
	WRITE_ONCE(seg->count, seg->count + 1);
	return b * KCACHE_BUCKET_SLOTS + i;
}

/* @home is the bucket that the entry's hash selects. */
void kcache_segment_remove(struct kcache_segment *seg, unsigned int slot, unsigned int home)
{
	kcache_segment_change(seg);
	WRITE_ONCE(kcache_slot_bucket(seg, slot)->tags[slot % KCACHE_BUCKET_SLOTS], 0);
	WRITE_ONCE(seg->count, seg->count - 1);
	for (; home != slot / KCACHE_BUCKET_SLOTS; home = kcache_next_bucket(home))
		count_overflow(&seg->buckets[home], -1);
}
