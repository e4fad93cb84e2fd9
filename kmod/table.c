// SPDX-License-Identifier: GPL-2.0
/*
 * The table of one database: extendible hashing over segments of one page.
 *
 * It grows by splitting one segment and shrinks by merging two, so no operation
 * waits for more than a page's worth of work. The directory is a radix tree on
 * the top bits of the hash, and so never has to double. A segment that is
 * shallower than its node fills a run of that node's links, and its lock is what
 * protects them: there is no lock for the table as a whole.
 *
 * rhashtable would not do: it can neither pick a random entry nor resume a walk.
 */

#include <linux/prefetch.h>
#include <linux/slab.h>

#include "cache.h"
#include "table.h"

/* What a table takes besides its segments and nodes. */
size_t kcache_table_footprint(void)
{
	return kmalloc_size_roundup(sizeof(struct kcache_table)) +
	       num_possible_cpus() * sizeof(struct kcache_census);
}

/* A table of the one empty segment @seg. The caller has charged for it. */
struct kcache_table *kcache_table_alloc(struct kcache_segment *seg)
{
	struct kcache_table *table = kzalloc(sizeof(*table), KCACHE_GFP);

	if (!table)
		return NULL;
	table->census = alloc_percpu_gfp(struct kcache_census, KCACHE_GFP_PERCPU);
	if (!table->census) {
		kfree(table);
		return NULL;
	}
	RCU_INIT_POINTER(table->root, seg);
	atomic_set(&table->nr_segments, 1);
	kcache_expires_init(&table->expires);
	return table;
}

/* Recurses at most once for each KCACHE_NODE_BITS of a position. */
static void free_nodes(struct kcache *cache, void *link)
{
	struct kcache_node *node = link - KCACHE_NODE_TAG;
	unsigned int i;

	if (!((unsigned long)link & KCACHE_NODE_TAG))
		return;
	for (i = 0; i < ARRAY_SIZE(node->links); i++)
		free_nodes(cache, rcu_dereference_protected(node->links[i], true));
	kcache_object_free(cache, node, sizeof(*node));
	cond_resched();
}

/* Nobody can reach the table, and the caller frees its segments. */
void kcache_table_free(struct kcache *cache, struct kcache_table *table)
{
	free_nodes(cache, rcu_dereference_protected(table->root, true));
	free_percpu(table->census);
	kfree(table);
	kcache_uncharge_overhead(cache, kcache_table_footprint());
}

/* Add the table's census to @sum. It is exact when no writer is at work. */
void kcache_table_census(const struct kcache_table *table, struct kcache_census *sum)
{
	struct kcache_census own = {};
	int cpu;

	for_each_possible_cpu(cpu) {
		const struct kcache_census *share = per_cpu_ptr(table->census, cpu);

		own.keys += READ_ONCE(share->keys);
		own.bytes += READ_ONCE(share->bytes);
		own.timed_keys += READ_ONCE(share->timed_keys);
		own.timed_bytes += READ_ONCE(share->timed_bytes);
	}
	sum->keys += max(own.keys, 0L);
	sum->bytes += max(own.bytes, 0L);
	sum->timed_keys += max(own.timed_keys, 0L);
	sum->timed_bytes += max(own.timed_bytes, 0L);
}

/* Lock the segments that cover two positions, in address order. They may be the same. */
void kcache_table_lock_two(struct kcache_table *table, const u32 positions[2],
			   struct kcache_segment *segs[2])
	__acquires(&segs[0]->lock) __acquires(&segs[1]->lock)
{
	for (;;) {
		segs[0] = kcache_table_segment(table, positions[0]);
		segs[1] = kcache_table_segment(table, positions[1]);
		kcache_debug_delay();
		spin_lock(&segs[segs[0] > segs[1]]->lock);
		if (segs[0] != segs[1])
			spin_lock_nested(&segs[segs[0] < segs[1]]->lock, SINGLE_DEPTH_NESTING);
		else
			__acquire(&segs[1]->lock);
		if (kcache_segment_covers(segs[0], positions[0]) &&
		    kcache_segment_covers(segs[1], positions[1]))
			return;
		kcache_table_unlock_two(segs);
	}
}

void kcache_table_unlock_two(struct kcache_segment *segs[2])
	__releases(&segs[0]->lock) __releases(&segs[1]->lock)
{
	if (segs[0] != segs[1])
		kcache_segment_unlock(segs[1]);
	else
		__release(&segs[1]->lock);
	kcache_segment_unlock(segs[0]);
}

/*
 * Make the directory lead to @link for the positions that @prefix and @mask
 * select. The caller has locked the segments that cover them, so the nodes on
 * the way cannot change. Returns what the first link was.
 */
static void *relink(struct kcache_table *table, u32 prefix, u32 mask, void *link)
{
	void __rcu **links = &table->root;
	int bits = hweight32(mask);
	unsigned int i;
	void *old;

	for (; bits > 0; bits -= KCACHE_NODE_BITS, prefix <<= KCACHE_NODE_BITS) {
		struct kcache_node *node = rcu_dereference_raw(*links) - KCACHE_NODE_TAG;

		links = &node->links[prefix >> (32 - KCACHE_NODE_BITS)];
	}
	old = rcu_dereference_raw(*links);
	for (i = 0; i < BIT(-bits); i++)
		rcu_assign_pointer(links[i], link);
	return old;
}

static void move_entry(struct kcache_segment *from, unsigned int slot, struct kcache_segment *to,
		       u64 hash)
{
	struct kcache_entry *entry = kcache_segment_entry(from, slot);

	kcache_expires_unmark(from, slot);
	kcache_segment_remove(from, slot, hash);
	slot = kcache_segment_insert(to, hash, entry);
	kcache_expires_mark(to, slot, kcache_entry_deadline(entry));
}

static u64 slot_hash(struct kcache *cache, struct kcache_segment *seg, unsigned int slot)
{
	struct kcache_entry *entry = kcache_segment_entry(seg, slot);

	return kcache_hash(cache, entry->data, kcache_entry_key_len(entry));
}

/**
 * kcache_table_split - Move the upper half of a segment's positions to a new one
 * @cache: The cache.
 * @table: The table.
 * @seg: The segment, which is locked.
 * @upper: An empty segment.
 * @node: A new node if kcache_split_needs_node(), else NULL.
 */
void kcache_table_split(struct kcache *cache, struct kcache_table *table,
			struct kcache_segment *seg, struct kcache_segment *upper,
			struct kcache_node *node)
{
	u32 mask = seg->mask >> 1 | BIT(31), bit = mask ^ seg->mask;
	unsigned int slot, i;

	kcache_segment_change(seg);
	spin_lock_nested(&upper->lock, SINGLE_DEPTH_NESTING);
	upper->prefix = seg->prefix | bit;
	upper->mask = mask;
	upper->generation = ++seg->generation;

	kcache_for_each_slot(slot, seg)
		prefetch(kcache_segment_entry(seg, slot));
	kcache_for_each_slot(slot, seg) {
		u64 hash = slot_hash(cache, seg, slot);

		if (kcache_hash_position(hash) & bit)
			move_entry(seg, slot, upper, hash);
		else if (kcache_slot_is_displaced(seg, slot))
			move_entry(seg, slot, seg, hash);	/* there is room nearer home now */
	}
	kcache_expires_refresh(cache, &table->expires, upper);
	kcache_expires_refresh(cache, &table->expires, seg);

	if (node) {
		for (i = 0; i < ARRAY_SIZE(node->links); i++)
			RCU_INIT_POINTER(node->links[i], seg);
		relink(table, seg->prefix, seg->mask, (void *)node + KCACHE_NODE_TAG);
	}
	WRITE_ONCE(seg->mask, mask);
	kcache_debug_delay();
	relink(table, upper->prefix, mask, upper);
	atomic_inc(&table->nr_segments);
	kcache_segment_unlock(upper);
}

static bool can_merge(struct kcache_segment *segs[2])
{
	return segs[0] != segs[1] && READ_ONCE(segs[0]->mask) == READ_ONCE(segs[1]->mask) &&
	       (READ_ONCE(segs[0]->prefix) ^ READ_ONCE(segs[1]->prefix)) ==
		       -READ_ONCE(segs[0]->mask) &&
	       READ_ONCE(segs[0]->count) + READ_ONCE(segs[1]->count) <= KCACHE_MERGE_COUNT;
}

/* Takes no memory: the fuller of two buddies takes in the other. */
static void merge(struct kcache *cache, struct kcache_table *table, struct kcache_segment *seg,
		  struct kcache_segment *gone)
{
	unsigned int slot;
	void *old;

	kcache_segment_change(seg);
	kcache_segment_change(gone);
	kcache_for_each_slot(slot, gone)
		move_entry(gone, slot, seg, slot_hash(cache, gone, slot));
	kcache_expires_refresh(cache, &table->expires, seg);
	kcache_expires_refresh(cache, &table->expires, gone);

	seg->generation = max(seg->generation, gone->generation) + 1;
	WRITE_ONCE(seg->mask, seg->mask << 1);
	WRITE_ONCE(seg->prefix, seg->prefix & seg->mask);
	WRITE_ONCE(gone->mask, 0);
	WRITE_ONCE(gone->prefix, 1);
	kcache_debug_delay();
	old = relink(table, seg->prefix, seg->mask, seg);
	atomic_dec(&table->nr_segments);

	/* The caller's read-side section keeps the page until it has unlocked it. */
	gone->retired_node = (unsigned long)old & KCACHE_NODE_TAG ? old - KCACHE_NODE_TAG : NULL;
	/* A real-time writer would spin on idle memory that it could not find. */
	preempt_disable_nested();
	atomic_long_add(PAGE_SIZE, &cache->memory.idle);
	llist_add(&gone->retired, &cache->retired);
	preempt_enable_nested();
	kcache_tidy_soon(cache);
}

/* Merge the segment at @position with its buddy, and so on, while they are sparse. */
void kcache_table_merge(struct kcache *cache, struct kcache_table *table, u32 position)
{
	struct kcache_segment *segs[2];
	bool merged;

	do {
		u32 positions[2] = { position };

		segs[0] = kcache_table_segment(table, position);
		positions[1] = position ^ -READ_ONCE(segs[0]->mask);
		segs[1] = kcache_table_segment(table, positions[1]);
		if (!can_merge(segs))
			return;

		kcache_table_lock_two(table, positions, segs);
		merged = can_merge(segs);
		if (merged) {
			bool second = segs[1]->count > segs[0]->count;

			merge(cache, table, segs[second], segs[!second]);
		}
		kcache_table_unlock_two(segs);
		cond_resched();
	} while (merged);
}

/* Free segments that were merged away, a grace period after they were taken off the list. */
void kcache_segments_free(struct kcache *cache, struct llist_node *retired)
{
	struct kcache_segment *seg, *next;

	llist_for_each_entry_safe(seg, next, retired, retired) {
		kcache_object_free(cache, seg->retired_node, sizeof(struct kcache_node));
		kcache_pages_free(cache, seg, 0);
		kcache_idle_freed(cache, PAGE_SIZE);
		cond_resched();
	}
}
