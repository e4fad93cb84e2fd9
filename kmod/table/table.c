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
 * Each link exists twice: as a pointer, which the kernel follows under RCU to the
 * segment's lock, and as an offset, which a process follows to the segment's page.
 *
 * rhashtable would not do: it can neither pick a random entry nor resume a walk.
 */

#include <linux/prefetch.h>
#include <linux/random.h>
#include <linux/siphash.h>
#include <linux/slab.h>

#include "lookup.h"
#include "reservation.h"

/* A node is a little over a power of two, for which kmalloc() would take twice as much. */
static struct kmem_cache *nodes __ro_after_init;

int __init kcache_table_module_init(void)
{
	nodes = KMEM_CACHE(kcache_node, 0);
	return nodes ? 0 : -ENOMEM;
}

void kcache_table_module_exit(void)
{
	rcu_barrier();
	kmem_cache_destroy(nodes);
}

void kcache_hash_key_init(struct kcache_hash_key *hash_key)
{
	u64 k0 = get_random_u64(), k1 = get_random_u64();

	hash_key->state[0] = SIPHASH_CONST_0 ^ k0;
	hash_key->state[1] = SIPHASH_CONST_1 ^ k1;
	hash_key->state[2] = SIPHASH_CONST_2 ^ k0;
	hash_key->state[3] = SIPHASH_CONST_3 ^ k1;
}

u64 kcache_hash(const struct kcache *cache, const u8 *bytes, size_t len)
{
	return kcache_siphash(bytes, len, &cache->hash_key);
}

/* The caller has charged for it, as overhead. */
struct kcache_node *kcache_node_new(struct kcache_node_page *page)
{
	struct kcache_node *node = kmem_cache_alloc(nodes, KCACHE_GFP);

	if (node)
		node->page = page;
	return node;
}

static void node_free_rcu(struct rcu_head *rcu)
{
	kmem_cache_free(nodes, container_of(rcu, struct kcache_node, rcu));
}

/* No reader can validate a lookup through @node any more. */
void kcache_node_free(struct kcache *cache, struct kcache_node *node)
{
	kcache_object_free(cache, node->page, KCACHE_CLASS_NODE);
	kcache_uncharge_overhead(cache, sizeof(*node));
	call_rcu(&node->rcu, node_free_rcu);
}

/* What a table takes besides its segments and nodes. */
size_t kcache_table_footprint(void)
{
	return kmalloc_size_roundup(sizeof(struct kcache_table)) +
	       num_possible_cpus() * sizeof(struct kcache_totals);
}

/* A table of the one empty segment @seg. The caller has charged for it. */
struct kcache_table *kcache_table_new(struct kcache_segment *seg)
{
	struct kcache_table *table = kzalloc(sizeof(*table), KCACHE_GFP);

	if (!table)
		return NULL;
	table->totals = alloc_percpu_gfp(struct kcache_totals, KCACHE_GFP_PERCPU);
	if (!table->totals) {
		kfree(table);
		return NULL;
	}
	/* After a swap, the cursor of a scan in the other table must not seem to fit. */
	seg->generation = get_random_u32() / 2;
	RCU_INIT_POINTER(table->root, seg);
	atomic_set(&table->nr_segments, 1);
	kcache_ttl_index_init(&table->ttl_index);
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
	kcache_node_free(cache, node);
	cond_resched();
}

static void table_free_rcu(struct rcu_head *rcu)
{
	struct kcache_table *table = container_of(rcu, struct kcache_table, rcu);

	free_percpu(table->totals);
	kfree(table);
}

/* The table is in no database, and the caller has freed its segments. */
void kcache_table_free(struct kcache *cache, struct kcache_table *table)
{
	might_sleep();

	free_nodes(cache, rcu_dereference_protected(table->root, true));
	kcache_uncharge_overhead(cache, kcache_table_footprint());
	call_rcu(&table->rcu, table_free_rcu);
}

/* What a process follows in place of @link. */
static u64 link_offset(void *link)
{
	struct kcache_node *node = link - KCACHE_NODE_TAG;
	struct kcache_segment *seg = link;

	if ((unsigned long)link & KCACHE_NODE_TAG)
		return kcache_object_offset(node->page) + KCACHE_NODE_TAG;
	return kcache_object_offset(seg->page);
}

static void show_root(struct kcache *cache, struct kcache_table *table)
{
	lockdep_assert_held(&cache->lock);

	if (table->shown_root)
		/* Pairs with a reader's load of the link. */
		smp_store_release(table->shown_root, link_offset(rcu_dereference_raw(table->root)));
}

/* Make @table that of @db. Returns false if @db has one, or the cache has been destroyed. */
bool kcache_table_attach(struct kcache *cache, unsigned int db, struct kcache_table *table)
{
	lockdep_assert_held(&cache->lock);

	if (cache->dbs.present & BIT(db) || kcache_is(cache, KCACHE_STATE_DEAD))
		return false;
	WRITE_ONCE(cache->dbs.present, cache->dbs.present | BIT(db));
	/* First, so that no write to the table can return while a process finds none. */
	table->shown_root = &cache->header->roots[db];
	show_root(cache, table);
	rcu_assign_pointer(cache->dbs.tables[db], table);
	return true;
}

/* Take its table away from @db, while readers are paused. Returns it, or NULL if @db had none. */
struct kcache_table *kcache_table_detach(struct kcache *cache, unsigned int db)
{
	struct kcache_table *table;

	lockdep_assert(cache->nr_pauses);

	table = rcu_replace_pointer(cache->dbs.tables[db], NULL, lockdep_is_held(&cache->lock));
	if (table)
		table->shown_root = NULL;
	WRITE_ONCE(cache->header->roots[db], 0);
	WRITE_ONCE(cache->dbs.present, cache->dbs.present & ~BIT(db));
	return table;
}

/* Add the table's totals to @sum. They are exact when no writer is at work. */
void kcache_table_add_totals(const struct kcache_table *table, struct kcache_totals *sum)
{
	struct kcache_totals own = {};
	int cpu;

	for_each_possible_cpu(cpu) {
		const struct kcache_totals *share = per_cpu_ptr(table->totals, cpu);

		own.keys += READ_ONCE(share->keys);
		own.bytes += READ_ONCE(share->bytes);
		own.timed_keys += READ_ONCE(share->timed_keys);
		own.timed_bytes += READ_ONCE(share->timed_bytes);
		own.disposable_keys += READ_ONCE(share->disposable_keys);
		own.disposable_bytes += READ_ONCE(share->disposable_bytes);
	}
	sum->keys += max(own.keys, 0L);
	sum->bytes += max(own.bytes, 0L);
	sum->timed_keys += max(own.timed_keys, 0L);
	sum->timed_bytes += max(own.timed_bytes, 0L);
	sum->disposable_keys += max(own.disposable_keys, 0L);
	sum->disposable_bytes += max(own.disposable_bytes, 0L);
}

/* The totals of all databases together. */
struct kcache_totals kcache_totals(struct kcache *cache)
{
	struct kcache_table *table;
	struct kcache_totals sum;
	unsigned int db, moves;
	unsigned long dbs;

	rcu_read_lock();
	do {
		moves = read_seqcount_begin(&cache->dbs.moves);
		sum = (struct kcache_totals){};
		kcache_for_each_table(table, db, dbs, cache)
			kcache_table_add_totals(table, &sum);
	} while (read_seqcount_retry(&cache->dbs.moves, moves));
	rcu_read_unlock();
	return sum;
}

static void segments_lock(struct kcache_segment *segs[2])
	__acquires(&segs[0]->lock) __acquires(&segs[1]->lock)
{
	spin_lock(&min(segs[0], segs[1])->lock);
	if (segs[0] != segs[1])
		spin_lock_nested(&max(segs[0], segs[1])->lock, SINGLE_DEPTH_NESTING);
	else
		__acquire(&segs[1]->lock);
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
 * Lock the segments that the directory has for two positions. They may be the same.
 * Returns whether they still cover the positions. Both are locked either way.
 */
bool kcache_table_lock_two(struct kcache_table *table, const u32 positions[2],
			   struct kcache_segment *segs[2])
	__acquires(&segs[0]->lock) __acquires(&segs[1]->lock)
{
	segs[0] = kcache_table_segment(table, positions[0]);
	segs[1] = kcache_table_segment(table, positions[1]);
	kcache_debug_delay();
	segments_lock(segs);
	return kcache_segment_covers(segs[0], positions[0]) &&
	       kcache_segment_covers(segs[1], positions[1]);
}

/*
 * Make the directory lead to @link for the positions that @prefix and @mask
 * select. The caller has locked the segments that cover them, so the nodes on
 * the way cannot change. Returns what the first link was.
 */
static void *relink(struct kcache *cache, struct kcache_table *table, u32 prefix, u32 mask,
		    void *link)
{
	void *old = rcu_dereference_raw(table->root);
	u64 offset = link_offset(link);
	struct kcache_node *node;
	int bits = hweight32(mask);
	unsigned int first, i;

	if (!bits) {
		spin_lock(&cache->lock);
		rcu_assign_pointer(table->root, link);
		show_root(cache, table);
		spin_unlock(&cache->lock);
		return old;
	}

	do {
		node = old - KCACHE_NODE_TAG;
		first = prefix >> (32 - KCACHE_NODE_BITS);
		old = rcu_dereference_raw(node->links[first]);
		prefix <<= KCACHE_NODE_BITS;
		bits -= KCACHE_NODE_BITS;
	} while (bits > 0);
	for (i = first; i < first + BIT(-bits); i++) {
		rcu_assign_pointer(node->links[i], link);
		/* Pairs with a reader's load of the link. */
		smp_store_release(&node->page->links[i], offset);
	}
	return old;
}

static void move_entry(struct kcache *cache, struct kcache_segment *from, unsigned int slot,
		       struct kcache_segment *to, u64 hash)
{
	u64 handle = kcache_bucket_handle(kcache_slot_bucket(from, slot), slot % KCACHE_BUCKET_SLOTS);
	u8 traits = kcache_slot_traits(from, slot);
	u32 rank = READ_ONCE(from->ranks[slot]);

	kcache_ttl_index_unmark(from, slot);
	kcache_segment_remove(from, slot, hash);
	slot = kcache_segment_insert(to, hash, handle, traits);
	WRITE_ONCE(to->ranks[slot], rank);
	kcache_ttl_index_mark(to, slot, kcache_entry_deadline(kcache_entry_at(cache, handle)));
}

static u64 slot_hash(struct kcache *cache, struct kcache_segment *seg, unsigned int slot)
{
	struct kcache_entry *entry = kcache_slot_entry(cache, seg, slot);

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
	kcache_segment_cover(upper, seg->prefix | bit, mask);
	upper->generation = ++seg->generation;
	kcache_reservations_split(seg, upper);

	kcache_for_each_slot(slot, seg)
		prefetch(kcache_slot_entry(cache, seg, slot));
	kcache_for_each_slot(slot, seg) {
		u64 hash = slot_hash(cache, seg, slot);

		if (kcache_hash_position(hash) & bit)
			move_entry(cache, seg, slot, upper, hash);
		else if (kcache_slot_is_displaced(seg, slot))
			move_entry(cache, seg, slot, seg, hash);	/* nearer home, now that it can */
	}
	kcache_ttl_index_refresh(cache, &table->ttl_index, upper);
	kcache_ttl_index_refresh(cache, &table->ttl_index, seg);

	if (node) {
		for (i = 0; i < ARRAY_SIZE(node->links); i++)
			RCU_INIT_POINTER(node->links[i], seg);
		memset64(node->page->links, link_offset(seg), ARRAY_SIZE(node->links));
		relink(cache, table, seg->prefix, seg->mask, (void *)node + KCACHE_NODE_TAG);
	}
	kcache_segment_cover(seg, seg->prefix, mask);
	kcache_debug_delay();
	relink(cache, table, upper->prefix, mask, upper);
	atomic_inc(&table->nr_segments);
	kcache_segment_unlock(upper);
}

static bool is_in_transaction(const struct kcache_segment *seg)
{
	return READ_ONCE(seg->nr_claims) || READ_ONCE(seg->nr_reserved);
}

static bool can_merge(struct kcache_segment *segs[2])
{
	if (is_in_transaction(segs[0]) || is_in_transaction(segs[1]))
		return false;
	return segs[0] != segs[1] && READ_ONCE(segs[0]->mask) == READ_ONCE(segs[1]->mask) &&
	       (READ_ONCE(segs[0]->prefix) ^ READ_ONCE(segs[1]->prefix)) ==
		       -READ_ONCE(segs[0]->mask) &&
	       READ_ONCE(segs[0]->count) + READ_ONCE(segs[1]->count) <= KCACHE_MERGE_COUNT;
}

/* Takes no memory: the fuller of two buddies takes in the other. */
static void merge_buddies(struct kcache *cache, struct kcache_table *table,
			  struct kcache_segment *seg, struct kcache_segment *gone)
{
	unsigned int slot;
	void *old;

	kcache_segment_change(seg);
	kcache_segment_retire(gone);
	kcache_for_each_slot(slot, gone)
		move_entry(cache, gone, slot, seg, slot_hash(cache, gone, slot));
	kcache_ttl_index_refresh(cache, &table->ttl_index, seg);
	kcache_ttl_index_refresh(cache, &table->ttl_index, gone);

	seg->generation = max(seg->generation, gone->generation) + 1;
	kcache_segment_cover(seg, seg->prefix & seg->mask << 1, seg->mask << 1);
	kcache_debug_delay();
	old = relink(cache, table, seg->prefix, seg->mask, seg);
	atomic_dec(&table->nr_segments);
	kcache_readers_restart(cache);
	if ((unsigned long)old & KCACHE_NODE_TAG)
		kcache_node_free(cache, old - KCACHE_NODE_TAG);
}

/* Merge the segment at @position with its buddy, and so on, while they are sparse. Under RCU. */
void kcache_table_merge(struct kcache *cache, struct kcache_table *table, u32 position)
{
	struct kcache_segment *segs[2], *gone;

	do {
		u32 positions[2] = { position };

		segs[0] = kcache_table_segment(table, position);
		positions[1] = position ^ -READ_ONCE(segs[0]->mask);
		segs[1] = kcache_table_segment(table, positions[1]);
		if (!can_merge(segs))
			return;

		gone = NULL;
		if (kcache_table_lock_two(table, positions, segs) && can_merge(segs)) {
			bool second_stays = segs[1]->count > segs[0]->count;

			gone = segs[!second_stays];
			merge_buddies(cache, table, segs[second_stays], gone);
		}
		kcache_table_unlock_two(segs);
		if (gone)
			kcache_segment_free(cache, gone);
	} while (gone);
}
