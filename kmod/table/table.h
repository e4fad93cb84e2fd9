/* SPDX-License-Identifier: GPL-2.0 */
/* The table of one database: a directory that leads from a key's position to its segment. */
#ifndef _KCACHE_TABLE_H
#define _KCACHE_TABLE_H

#include <linux/rcupdate.h>
#include <linux/seqlock.h>

#include "ttl_index.h"

#define KCACHE_NO_DB		KCACHE_DATABASES

/* Split above this many entries, and merge two segments that hold no more than that together. */
#define KCACHE_SPLIT_COUNT	(KCACHE_SLOTS * 7 / 8)
#define KCACHE_MERGE_COUNT	(KCACHE_SLOTS * 3 / 4)

/**
 * struct kcache_node - A node of the directory, as the kernel follows it
 * @links: Each is a segment, or a node with %KCACHE_NODE_TAG added.
 * @page: The same links as offsets, for processes to follow.
 * @rcu: For freeing the node.
 */
struct kcache_node {
	void __rcu *links[1 << KCACHE_NODE_BITS];
	struct kcache_node_page *page;
	struct rcu_head rcu;
};

/* The keys of a table and of its subsets. Bytes are as kcache_entry_footprint() counts them. */
struct kcache_totals {
	long keys;
	long bytes;
	long timed_keys;
	long timed_bytes;
	long disposable_keys;
	long disposable_bytes;
};

/**
 * struct kcache_table - The keys of one database
 * @root: The first link of the directory.
 * @shown_root: Where processes find that link, or NULL while no database has the table.
 *	Under the cache's lock.
 * @totals: Each CPU's share of the totals.
 * @open_db: The database in which operations may use the table, or %KCACHE_NO_DB while
 *	it is in none or the databases are frozen. Under the commit lock.
 * @flushed: The table has left its database, and its segments are being retired.
 * @nr_segments: The segments that the directory leads to.
 * @ttl_index: The segments that hold keys with a deadline.
 * @teardown: How far lazyfree.c has come with a flushed table.
 * @teardown.node: On the list of flushed tables.
 * @teardown.position: The first position whose segment has not been freed.
 * @teardown.pending: The keys and bytes that are reported as still to be freed.
 * @rcu: For freeing the table.
 */
struct kcache_table {
	void __rcu *root;
	u64 *shown_root;
	struct kcache_totals __percpu *totals;
	unsigned int open_db;
	bool flushed;
	atomic_t nr_segments ____cacheline_aligned;
	struct kcache_ttl_index ttl_index;
	struct {
		struct list_head node;
		u32 position;
		struct kcache_totals pending;
	} teardown;
	struct rcu_head rcu;
};

/**
 * struct kcache_databases - A cache's tables. A database has none until its first write.
 * @present: Bit N is set if database N has a table.
 * @frozen: A flush or a swap is under way: see keyspace/databases.c.
 * @tables: The table of each database, or NULL.
 * @moves: Counts swaps, during which a walk over all tables may miss one or meet it twice.
 *	Written under the cache's lock, which a reader takes on PREEMPT_RT.
 */
struct kcache_databases {
	unsigned long present;
	bool frozen;
	struct kcache_table __rcu *tables[KCACHE_DATABASES];
	seqcount_spinlock_t moves;
};

/* The segment that covered @position a moment ago. Under RCU. */
static __always_inline struct kcache_segment *kcache_table_segment(struct kcache_table *table,
								   u32 position)
{
	void *link = rcu_dereference(table->root);

	while ((unsigned long)link & KCACHE_NODE_TAG) {
		struct kcache_node *node = link - KCACHE_NODE_TAG;

		link = rcu_dereference(node->links[position >> (32 - KCACHE_NODE_BITS)]);
		position <<= KCACHE_NODE_BITS;
	}
	return link;
}

/* Lock the segment that covers @position. Returns NULL if a flush has taken it away. */
static __always_inline struct kcache_segment *kcache_table_lock(struct kcache_table *table,
								u32 position)
	__acquires(&seg->lock)
{
	do {
		struct kcache_segment *seg = kcache_table_segment(table, position);

		kcache_debug_delay();
		spin_lock(&seg->lock);
		if (likely(kcache_segment_covers(seg, position)))
			return seg;
		spin_unlock(&seg->lock);
	} while (!READ_ONCE(table->flushed));
	__acquire(&seg->lock);
	return NULL;
}

static inline void kcache_table_count_timed(struct kcache_table *table, long sign, long bytes)
{
	this_cpu_add(table->totals->timed_keys, sign);
	this_cpu_add(table->totals->timed_bytes, sign * bytes);
}

/* Add an entry to the totals (@sign is 1) or take it out (-1). */
static __always_inline void kcache_table_count(struct kcache_table *table, long sign, long bytes,
					       u64 deadline, u8 traits)
{
	this_cpu_add(table->totals->keys, sign);
	this_cpu_add(table->totals->bytes, sign * bytes);
	if (deadline != KCACHE_NEVER)
		kcache_table_count_timed(table, sign, bytes);
	if (traits & KCACHE_TRAIT_DISPOSABLE) {
		this_cpu_add(table->totals->disposable_keys, sign);
		this_cpu_add(table->totals->disposable_bytes, sign * bytes);
	}
}

static inline bool kcache_split_needs_node(const struct kcache_segment *seg)
{
	return hweight32(seg->mask) % KCACHE_NODE_BITS == 0;
}

/*
 * The directory uses whole nodes' worth of a position's bits. Keys that share them all
 * are refused once their segment is full. The debug build lets a test get that far.
 */
#define KCACHE_DEPTH_MAX \
	(KCACHE_NODE_BITS * (IS_ENABLED(CONFIG_KCACHE_DEBUG) ? 3 : KCACHE_NODE_LEVELS))

static inline bool kcache_segment_can_split(const struct kcache_segment *seg)
{
	return hweight32(seg->mask) < KCACHE_DEPTH_MAX;
}

/* After a removal. Looking at the buddy costs a cache miss, so most removals do not. */
static inline bool kcache_segment_may_merge(const struct kcache_segment *seg)
{
	return seg->count <= KCACHE_MERGE_COUNT / 2 && seg->count % 8 == 0 && seg->mask;
}

void kcache_hash_key_init(struct kcache_hash_key *hash_key);
u64 kcache_hash(const struct kcache *cache, const u8 *bytes, size_t len);

int kcache_table_module_init(void);
void kcache_table_module_exit(void);
struct kcache_node *kcache_node_new(struct kcache_node_page *page);
void kcache_node_free(struct kcache *cache, struct kcache_node *node);

size_t kcache_table_footprint(void);
struct kcache_table *kcache_table_new(struct kcache_segment *seg);
void kcache_table_free(struct kcache *cache, struct kcache_table *table);
bool kcache_table_attach(struct kcache *cache, unsigned int db, struct kcache_table *table);
struct kcache_table *kcache_table_detach(struct kcache *cache, unsigned int db);

bool kcache_table_lock_two(struct kcache_table *table, const u32 positions[2],
			   struct kcache_segment *segs[2])
	__acquires(&segs[0]->lock) __acquires(&segs[1]->lock);
void kcache_table_unlock_two(struct kcache_segment *segs[2])
	__releases(&segs[0]->lock) __releases(&segs[1]->lock);
void kcache_table_split(struct kcache *cache, struct kcache_table *table,
			struct kcache_segment *seg, struct kcache_segment *upper,
			struct kcache_node *node);
void kcache_table_merge(struct kcache *cache, struct kcache_table *table, u32 position);

void kcache_readers_restart(struct kcache *cache);
void kcache_readers_pause(struct kcache *cache);
void kcache_readers_resume(struct kcache *cache);

void kcache_table_add_totals(const struct kcache_table *table, struct kcache_totals *sum);
struct kcache_totals kcache_totals(struct kcache *cache);

#endif /* _KCACHE_TABLE_H */
