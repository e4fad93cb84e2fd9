/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_TABLE_H
#define _KCACHE_TABLE_H

#include <linux/srcu.h>

#include "expires.h"
#include "segment.h"

extern struct srcu_struct kcache_srcu;

#define KCACHE_NODE_BITS	5
#define KCACHE_NODE_TAG		1UL

/* Split above this many entries, and merge two segments that hold no more than that together. */
#define KCACHE_SPLIT_COUNT	(KCACHE_SLOTS * 7 / 8)
#define KCACHE_MERGE_COUNT	(KCACHE_SLOTS * 3 / 4)

/* A node of the directory. Each link is a segment, or a node with KCACHE_NODE_TAG added. */
struct kcache_node {
	void __rcu *links[1 << KCACHE_NODE_BITS];
};

/* What a table holds. Bytes are as kcache_entry_footprint() counts them. */
struct kcache_census {
	long keys;
	long bytes;
	long timed_keys;
	long timed_bytes;
};

/**
 * struct kcache_table - The keys of one database
 * @root: The first link of the directory.
 * @census: Each CPU's share of it.
 * @nr_segments: Its size.
 * @expires: Its expires index.
 * @flushed: On the list of tables to tear down.
 * @position: How far that has come.
 * @pending: The keys and bytes that are reported as still to be freed.
 */
struct kcache_table {
	void __rcu *root;
	struct kcache_census __percpu *census;
	atomic_t nr_segments ____cacheline_aligned;
	struct kcache_expires expires;
	struct list_head flushed;
	u32 position;
	struct kcache_census pending;
};

/* The segment that covered @position a moment ago. */
static __always_inline struct kcache_segment *kcache_table_segment(struct kcache_table *table,
								   u32 position)
{
	void *link = srcu_dereference(table->root, &kcache_srcu);

	while ((unsigned long)link & KCACHE_NODE_TAG) {
		struct kcache_node *node = link - KCACHE_NODE_TAG;

		link = srcu_dereference(node->links[position >> (32 - KCACHE_NODE_BITS)],
					&kcache_srcu);
		position <<= KCACHE_NODE_BITS;
	}
	return link;
}

/* Lock the segment that covers @position. */
static __always_inline struct kcache_segment *kcache_table_lock(struct kcache_table *table,
								u32 position)
	__acquires(&seg->lock)
{
	for (;;) {
		struct kcache_segment *seg = kcache_table_segment(table, position);

		kcache_debug_delay();
		spin_lock(&seg->lock);
		if (likely(kcache_segment_covers(seg, position)))
			return seg;
		spin_unlock(&seg->lock);
	}
}

static inline void kcache_table_count_timed(struct kcache_table *table, long sign, long bytes)
{
	this_cpu_add(table->census->timed_keys, sign);
	this_cpu_add(table->census->timed_bytes, sign * bytes);
}

/* Add an entry to the census (@sign is 1) or take it out (-1). */
static inline void kcache_table_count(struct kcache_table *table, long sign, long bytes, bool timed)
{
	this_cpu_add(table->census->keys, sign);
	this_cpu_add(table->census->bytes, sign * bytes);
	if (timed)
		kcache_table_count_timed(table, sign, bytes);
}

static inline bool kcache_split_needs_node(const struct kcache_segment *seg)
{
	return hweight32(seg->mask) % KCACHE_NODE_BITS == 0;
}

/* The directory uses whole nodes' worth of a position's bits. */
static inline bool kcache_segment_can_split(const struct kcache_segment *seg)
{
	return hweight32(seg->mask) < rounddown(32, KCACHE_NODE_BITS);
}

/* After a removal. Looking at the buddy costs a cache miss, so most removals do not. */
static inline bool kcache_segment_may_merge(const struct kcache_segment *seg)
{
	return seg->count <= KCACHE_MERGE_COUNT / 2 && seg->count % 8 == 0 && seg->mask;
}

size_t kcache_table_footprint(void);
struct kcache_table *kcache_table_alloc(struct kcache_segment *seg);
void kcache_table_free(struct kcache *cache, struct kcache_table *table);
void kcache_table_census(const struct kcache_table *table, struct kcache_census *sum);
void kcache_table_lock_two(struct kcache_table *table, const u32 positions[2],
			   struct kcache_segment *segs[2])
	__acquires(&segs[0]->lock) __acquires(&segs[1]->lock);
void kcache_table_unlock_two(struct kcache_segment *segs[2])
	__releases(&segs[0]->lock) __releases(&segs[1]->lock);
void kcache_table_split(struct kcache *cache, struct kcache_table *table,
			struct kcache_segment *seg, struct kcache_segment *upper,
			struct kcache_node *node);
void kcache_table_merge(struct kcache *cache, struct kcache_table *table, u32 position);
void kcache_segments_free(struct kcache *cache, struct llist_node *retired);

#endif /* _KCACHE_TABLE_H */
