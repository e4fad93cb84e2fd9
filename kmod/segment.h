/* SPDX-License-Identifier: GPL-2.0 */
/* A page of the table: open addressing over buckets of one cache line. */
#ifndef _KCACHE_SEGMENT_H
#define _KCACHE_SEGMENT_H

#include <linux/io.h>
#include <linux/llist.h>
#include <linux/rbtree.h>
#include <linux/seqlock.h>

#include "key.h"
#include "slab.h"

#define KCACHE_BUCKET_SLOTS	8
#define KCACHE_HANDLE_BYTES	6
/* The latest bound that a bucket can hold: 34 years after boot. */
#define KCACHE_BOUND_MAX	GENMASK_ULL(39, 0)

/**
 * struct kcache_bucket - Eight slots
 * @tags: A byte of each entry's hash, or 0 for an empty slot.
 * @tag_word: The same, to compare all at once.
 * @overflow: The entries that passed this bucket because it was full: two counts
 *	of four bits, for half of the hashes each. A count sticks at its maximum,
 *	which only makes misses look further.
 * @displaced: The slots whose entries have passed some bucket.
 * @timed: The slots whose entries have a deadline: see expires.c.
 * @earliest: No deadline here is earlier than this.
 * @handles: The physical address of each entry, in units of a slot's alignment.
 */
struct kcache_bucket {
	union {
		u8 tags[KCACHE_BUCKET_SLOTS];
		__le64 tag_word;
	};
	u8 overflow;
	u8 displaced;
	u8 timed;
	u64 earliest : 40;
	u8 handles[KCACHE_BUCKET_SLOTS][KCACHE_HANDLE_BYTES];
} __aligned(64);

/**
 * struct kcache_segment - The keys whose positions share a prefix
 * @lock: Protects the segment, its entries, and the directory's pointers to it.
 * @seq: Odd from the first change under @lock until it is released.
 * @prefix: The first position of the segment.
 * @mask: The bits that its positions share. Once it has been merged away, no
 *	position matches.
 * @generation: Rises whenever entries change slots, for the sake of scans.
 * @count: Its entries.
 * @nr_timed: Those with a deadline.
 * @earliest: Its key in the expires index; %KCACHE_NEVER if it is not there.
 * @changing: @seq is odd.
 * @hand: The slot that eviction looked at last.
 * @expires: In the expires index.
 * @retired: On the list of segments that were merged away.
 * @retired_node: A node of the directory that went with it.
 * @buckets: The rest of the page.
 */
struct kcache_segment {
	spinlock_t lock; /* see above */
	seqcount_spinlock_t seq;
	u32 prefix;
	u32 mask;
	u32 generation;
	u16 count;
	u16 nr_timed;
	u64 earliest;
	bool changing;
	u16 hand;
	union {
		struct rb_node expires;
		struct {
			struct llist_node retired;
			void *retired_node;
		};
	};
	struct kcache_bucket buckets[];
};

/* An odd number, so that steps of any power of two reach them all. */
#define KCACHE_BUCKETS	((unsigned int)(((PAGE_SIZE - sizeof(struct kcache_segment)) / \
					 sizeof(struct kcache_bucket) - 1) | 1))
#define KCACHE_SLOTS	(KCACHE_BUCKETS * KCACHE_BUCKET_SLOTS)

static inline u32 kcache_hash_position(u64 hash)
{
	return upper_32_bits(hash);
}

static inline unsigned int kcache_hash_bucket(u64 hash)
{
	return reciprocal_scale(lower_32_bits(hash), KCACHE_BUCKETS);
}

/* Not 0, and not 1, which the comparison of all tags at once could take for 0. */
static inline u8 kcache_hash_tag(u64 hash)
{
	return max_t(u8, hash, 2);
}

/*
 * Keys of one bucket overflow by different steps, so that full buckets form no
 * runs; and by long ones, as those that eviction's hand is nearing are all full.
 */
static inline unsigned int kcache_hash_step(u64 hash)
{
	return 4 << (hash >> BITS_PER_BYTE & 3);
}

static inline struct kcache_bucket *kcache_next_bucket(struct kcache_segment *seg,
						       struct kcache_bucket *bucket, size_t step)
{
	bucket += step;
	return bucket < seg->buckets + KCACHE_BUCKETS ? bucket : bucket - KCACHE_BUCKETS;
}

static inline u8 kcache_overflow_mask(u64 hash)
{
	return hash & BIT(BITS_PER_BYTE + 2) ? 0xf0 : 0x0f;
}

/* The top bit of each byte that holds @tag. The lowest is right; others may be @tag ^ 1. */
static inline u64 kcache_bucket_match(const struct kcache_bucket *bucket, u8 tag)
{
	u64 diff = le64_to_cpu(READ_ONCE(bucket->tag_word)) ^ REPEAT_BYTE(tag);

	return (diff - REPEAT_BYTE(1)) & ~diff & REPEAT_BYTE(0x80);
}

/* The top bit of each byte whose slot has an entry, or one with a deadline. */
static __always_inline u64 kcache_bucket_slots(const struct kcache_bucket *bucket, bool timed)
{
	u64 bytes = le64_to_cpu(bucket->tag_word);

	if (timed && !bucket->timed)
		return 0;
	if (timed)	/* bit N to byte N */
		bytes = REPEAT_BYTE(bucket->timed) & 0x8040201008040201ULL;
	return (((bytes & REPEAT_BYTE(0x7f)) + REPEAT_BYTE(0x7f)) | bytes) & REPEAT_BYTE(0x80);
}

/* The bytes of that for @slot and the rest of its bucket. */
static inline u64 kcache_slots_from(unsigned int slot)
{
	return U64_MAX << slot % KCACHE_BUCKET_SLOTS * BITS_PER_BYTE;
}

static inline struct kcache_entry *kcache_bucket_entry(const struct kcache_bucket *bucket,
						       size_t i)
{
	/* One load, which starts two bytes early. */
	const void *word = (void *)bucket->handles + i * KCACHE_HANDLE_BYTES - sizeof(u16);
	u64 handle = data_race(get_unaligned_le64(word)) >> 16;	/* readers check it */

	return phys_to_virt(handle * KCACHE_SLOT_ALIGN);
}

static inline struct kcache_bucket *kcache_slot_bucket(struct kcache_segment *seg,
						       unsigned int slot)
{
	return &seg->buckets[slot / KCACHE_BUCKET_SLOTS];
}

static inline unsigned int kcache_bucket_slot(const struct kcache_segment *seg,
					      const struct kcache_bucket *bucket, unsigned int i)
{
	return (bucket - seg->buckets) * KCACHE_BUCKET_SLOTS + i;
}

/* @slot is not empty. */
static inline struct kcache_entry *kcache_slot_entry(struct kcache_segment *seg, unsigned int slot)
{
	return kcache_bucket_entry(kcache_slot_bucket(seg, slot), slot % KCACHE_BUCKET_SLOTS);
}

/* The entry in @slot, or NULL. */
static inline struct kcache_entry *kcache_segment_entry(struct kcache_segment *seg,
							unsigned int slot)
{
	if (!kcache_slot_bucket(seg, slot)->tags[slot % KCACHE_BUCKET_SLOTS])
		return NULL;
	return kcache_slot_entry(seg, slot);
}

static inline bool kcache_segment_covers(const struct kcache_segment *seg, u32 position)
{
	return (position & READ_ONCE(seg->mask)) == READ_ONCE(seg->prefix);
}

/* The first position after the segment; 0 after the last. */
static inline u32 kcache_segment_end(const struct kcache_segment *seg)
{
	return seg->prefix - seg->mask;
}

/*
 * Call before any change that a reader could see. The section lasts until the
 * lock is released, so all that is done under one hold appears at once. Readers
 * never spin on @seq, which is why lockdep need not hear of it.
 */
static inline void kcache_segment_change(struct kcache_segment *seg)
{
	lockdep_assert_held(&seg->lock);

	if (!seg->changing) {
		seg->changing = true;
		raw_write_seqcount_begin(&seg->seq);
	}
}

static inline void kcache_segment_unlock(struct kcache_segment *seg)
	__releases(&seg->lock)
{
	if (seg->changing) {
		seg->changing = false;
		raw_write_seqcount_end(&seg->seq);
	}
	spin_unlock(&seg->lock);
}

static __always_inline struct kcache_entry *
kcache_bucket_find(struct kcache_segment *seg, const struct kcache_bucket *bucket,
		   const struct kcache_key *key, const unsigned int *seq, unsigned int *slot,
		   u32 *shape)
{
	u64 match = kcache_bucket_match(bucket, kcache_hash_tag(key->hash));

	for (; match; match &= match - 1) {
		size_t i = __ffs64(match) / BITS_PER_BYTE;
		struct kcache_entry *entry = kcache_bucket_entry(bucket, i);

		/* The address may be made of parts of two. */
		if (seq && read_seqcount_retry(&seg->seq, *seq))
			return NULL;
		if (seq)
			kcache_debug_yield();
		*shape = READ_ONCE(entry->shape);
		if (likely(kcache_shape_key_len(*shape) == key->len &&
			   /* Without the lock the slot may have changed hands. */
			   data_race(kcache_key_is(key, entry->data)))) {
			*slot = kcache_bucket_slot(seg, bucket, i);
			return entry;
		}
	}
	return NULL;
}

/**
 * kcache_segment_find - Look a key up
 * @seg: The segment that covers it.
 * @key: The key.
 * @seq: NULL under the segment's lock. Without it, the reader's sequence count,
 *	against which it must check the answer, be that a hit or a miss.
 * @slot: Where the entry's slot is returned.
 * @shape: Where its shape is returned.
 *
 * Return: The entry, or NULL.
 */
static __always_inline struct kcache_entry *
kcache_segment_find(struct kcache_segment *seg, const struct kcache_key *key,
		    const unsigned int *seq, unsigned int *slot, u32 *shape)
{
	struct kcache_bucket *home = &seg->buckets[kcache_hash_bucket(key->hash)], *bucket = home;
	struct kcache_entry *entry = kcache_bucket_find(seg, home, key, seq, slot, shape);
	size_t step;
	u8 mask;

	if (likely(entry))
		return entry;
	mask = kcache_overflow_mask(key->hash);
	step = kcache_hash_step(key->hash);
	while (!entry && READ_ONCE(bucket->overflow) & mask) {
		bucket = kcache_next_bucket(seg, bucket, step);
		if (bucket == home)
			break;
		entry = kcache_bucket_find(seg, bucket, key, seq, slot, shape);
	}
	return entry;
}

/* The first slot from @slot on that has an entry, or one with a deadline; else KCACHE_SLOTS. */
static __always_inline unsigned int kcache_segment_next(struct kcache_segment *seg,
							unsigned int slot, bool timed)
{
	struct kcache_bucket *bucket = kcache_slot_bucket(seg, slot);
	u64 slots;

	if (slot >= KCACHE_SLOTS)
		return KCACHE_SLOTS;
	slots = kcache_bucket_slots(bucket, timed) & kcache_slots_from(slot);
	while (!slots) {
		if (++bucket == seg->buckets + KCACHE_BUCKETS)
			return KCACHE_SLOTS;
		slots = kcache_bucket_slots(bucket, timed);
	}
	return kcache_bucket_slot(seg, bucket, __ffs64(slots) / BITS_PER_BYTE);
}

#define kcache_for_each_slot(slot, seg)						\
	for ((slot) = 0;							\
	     ((slot) = kcache_segment_next(seg, slot, false)) < KCACHE_SLOTS;	\
	     (slot)++)

static inline bool kcache_slot_is_displaced(struct kcache_segment *seg, unsigned int slot)
{
	return kcache_slot_bucket(seg, slot)->displaced & BIT(slot % KCACHE_BUCKET_SLOTS);
}

void kcache_segment_init(struct kcache_segment *seg);
void kcache_segment_point(struct kcache_segment *seg, unsigned int slot,
			  struct kcache_entry *entry);
unsigned int kcache_segment_insert(struct kcache_segment *seg, u64 hash,
				   struct kcache_entry *entry);
void kcache_segment_remove(struct kcache_segment *seg, unsigned int slot, u64 hash);

#endif /* _KCACHE_SEGMENT_H */
