// SPDX-License-Identifier: GPL-2.0
/*
 * Allocating within the limit. One who needs room takes, in this order: memory
 * that is on its way back, dead keys, slack, and only then live keys.
 */

#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "compact.h"
#include "reclaim.h"
#include "room.h"

/* Sweeps that find nothing dead before a writer turns to evicting. */
#define VAIN_SWEEPS	2

/* One request for memory. */
struct need {
	struct kcache_room *room;
	long bytes;
	bool slot_will_do;
	bool queued;		/* the reserve is being filled for it */
	bool charged;
	unsigned int vain_sweeps;
};

/*
 * Whether others would keep taking what it frees before that is enough: smaller
 * writers, if it needs many pages; other caches, if the limit is that of them all.
 */
static bool could_be_robbed(const struct need *need)
{
	const struct kcache *cache = need->room->cache;

	return (need->bytes > PAGE_SIZE && !need->slot_will_do) ||
	       kcache_used(cache) + need->bytes <= kcache_write_limit(cache);
}

static bool is_met(struct need *need)
{
	struct kcache_room *room = need->room;
	struct kcache *cache = room->cache;
	bool over;

	if (need->slot_will_do && room->slot)
		return true;
	need->charged = kcache_charge(cache, need->bytes, room->gentle);
	if (need->charged)
		return true;

	/* Over a lowered limit nothing more is admitted, unless eviction will make up for it. */
	over = kcache_over_limit(cache);
	if (unlikely(over) && !room->urgent && !kcache_can_evict(cache))
		return false;
	if (need->slot_will_do) {
		room->slot = kcache_slot_alloc_any(cache, room->class, true);
		if (room->slot)
			return true;
	}
	if (!need->queued && !room->gentle && (over || could_be_robbed(need)) &&
	    kcache_can_evict(cache)) {
		kcache_reserve_want(cache, need->bytes);
		need->queued = true;
	}
	need->charged = need->queued && kcache_reserve_take(cache, need->bytes, KCACHE_RESERVE);
	return need->charged;
}

static bool sweep(struct need *need)
{
	struct kcache *cache = need->room->cache;
	int dead;

	if (kcache_next_deadline(cache) == KCACHE_NEVER)
		return false;
	dead = kcache_sweep(cache, kcache_now());
	need->vain_sweeps += !dead;
	return dead >= 0;
}

/*
 * Take one step that costs no live key. The order is that in which memory passes
 * from one state to the next, so none slips through between two looks.
 */
static bool recover(struct need *need)
{
	struct kcache *cache = need->room->cache;

	return kcache_lazyfree_help(cache) || kcache_drain(cache) ||
	       (need->vain_sweeps < VAIN_SWEEPS && sweep(need)) ||
	       (kcache_slabs_are_sparse(&cache->slabs) &&
		kcache_compact(cache, KCACHE_COMPACT_SPARSE));
}

/* Whether recover() has a step to take, in a cache of just @table. Never sleeps. */
static bool could_recover(struct kcache *cache, const struct kcache_table *table)
{
	u64 deadline = READ_ONCE(table->expires.earliest);

	return kcache_lazyfree_busy(&cache->lazyfree) || kcache_has_idle(cache) ||
	       (deadline != KCACHE_NEVER && deadline < kcache_now()) ||
	       kcache_slabs_are_sparse(&cache->slabs);
}

static bool may_evict_for(const struct kcache_room *room, size_t bytes, size_t limit)
{
	/* The page is the least that a table takes. */
	return !room->gentle &&
	       atomic_long_read(&room->cache->memory.overhead) + PAGE_SIZE + bytes <= limit;
}

static int reclaim(struct need *need)
{
	struct kcache_room *room = need->room;
	struct kcache *cache = room->cache;
	bool exhausted = false;

	for (;;) {
		bool recovered = recover(need);

		/* After looking, since what was on its way may just have arrived. */
		if (is_met(need))
			return 0;
		if (fatal_signal_pending(current))
			return -EINTR;
		if (kcache_is(cache, KCACHE_DEAD))
			return -ENODEV;
		if (!recovered && may_evict_for(room, need->bytes, kcache_memory_ceiling(cache)))
			recovered = kcache_evict(room);
		if (need->slot_will_do && room->slot)
			return 0;
		if (!recovered && exhausted)
			return -ENOSPC;
		exhausted = !recovered && !sweep(need) &&
			    !kcache_compact(cache, KCACHE_COMPACT_ANY);
		cond_resched();
	}
}

static int meet(struct need *need)
{
	struct kcache *cache = need->room->cache;
	int err = reclaim(need);

	if (need->queued)
		kcache_reserve_want(cache, -need->bytes);
	if (err != -ENOSPC)
		return err;
	/* What had been gathered for it may be enough together with what was free. */
	need->charged = kcache_charge(cache, need->bytes, need->room->gentle) ||
			(need->room->urgent && kcache_reserve_take(cache, need->bytes, 0));
	return need->charged ? 0 : err;
}

int kcache_room_charge(struct kcache_room *room, size_t bytes)
{
	struct need need = { .room = room, .bytes = bytes };

	return kcache_charge(room->cache, bytes, room->gentle) ? 0 : meet(&need);
}

int kcache_room_charge_overhead(struct kcache_room *room, size_t bytes)
{
	int err = kcache_room_charge(room, bytes);

	if (!err)
		atomic_long_add(bytes, &room->cache->memory.overhead);
	return err;
}

/* Get a slot of @class into @room->slot. */
int kcache_room_slot(struct kcache_room *room, unsigned int class)
{
	struct need need = { .room = room, .bytes = kcache_slab_size(class), .slot_will_do = true };
	int err;

	kcache_room_release(room);
	room->class = class;
	need.charged = kcache_charge(room->cache, need.bytes, room->gentle);
	err = need.charged ? 0 : meet(&need);
	if (!need.charged)
		return err;

	room->slot = kcache_slot_alloc_slab(room->cache, class);
	if (room->slot)
		return 0;
	kcache_uncharge(room->cache, need.bytes);
	return -ENOMEM;
}

/*
 * A full cache needs a slot on every insert, and nearly always has nothing to
 * recover. Then the writer evicts without letting go of @place. Never sleeps;
 * returns NULL whenever kcache_room_slot() has more to try.
 */
struct kcache_entry *kcache_room_slot_now(struct kcache_room *room, struct kcache_place *place,
					  unsigned int class)
{
	struct kcache *cache = room->cache;
	size_t bytes = kcache_slab_size(class), limit = kcache_write_limit(cache);
	struct kcache_entry *slot = NULL;

	if (kcache_used(cache) + bytes <= limit)
		return NULL;
	if (READ_ONCE(cache->slabs.nr_arenas) > 1)
		slot = kcache_slot_alloc_any(cache, class, true);
	if (slot || room->urgent || room->slot || READ_ONCE(cache->databases) != BIT(place->db) ||
	    could_recover(cache, place->table) || !may_evict_for(room, bytes, limit) ||
	    /* Again, since what was on its way may just have arrived. */
	    kcache_used(cache) + bytes <= limit)
		return slot;

	kcache_room_keep(room, place->entry);
	room->class = class;
	kcache_evict_beside(room, place);
	swap(slot, room->slot);
	room->class = KCACHE_NO_CLASS;
	return slot;
}

void *kcache_room_zalloc(struct kcache_room *room, size_t size)
{
	int err = kcache_room_charge_overhead(room, kmalloc_size_roundup(size));
	void *object;

	if (err)
		return ERR_PTR(err);
	object = kzalloc(size, KCACHE_GFP);
	if (object)
		return object;
	kcache_uncharge_overhead(room->cache, kmalloc_size_roundup(size));
	return ERR_PTR(-ENOMEM);
}

struct kcache_vector *kcache_room_vector(struct kcache_room *room, unsigned int nr_pages)
{
	int err = kcache_room_charge_overhead(room, kcache_vector_footprint(nr_pages));
	struct kcache_vector *vector;

	if (err)
		return ERR_PTR(err);
	vector = kcache_vector_alloc(nr_pages);
	if (vector)
		return vector;
	kcache_uncharge_overhead(room->cache, kcache_vector_footprint(nr_pages));
	return ERR_PTR(-ENOMEM);
}

static struct kcache_segment *new_segment(struct kcache_room *room)
{
	int err = kcache_room_charge(room, PAGE_SIZE);
	struct kcache_segment *seg;

	if (err)
		return ERR_PTR(err);
	seg = kcache_pages_alloc(0, KCACHE_GFP | __GFP_ZERO);
	if (!seg) {
		kcache_uncharge(room->cache, PAGE_SIZE);
		return ERR_PTR(-ENOMEM);
	}
	kcache_segment_init(seg);
	return seg;
}

/* Give @db a table, unless another writer does first. */
int kcache_room_table(struct kcache_room *room, unsigned int db)
{
	struct kcache_segment *seg = new_segment(room);
	struct kcache *cache = room->cache;
	struct kcache_table *table;
	bool hooked;
	int err;

	if (IS_ERR(seg))
		return PTR_ERR(seg);
	err = kcache_room_charge_overhead(room, kcache_table_footprint());
	if (err)
		goto free_segment;
	table = kcache_table_alloc(seg);
	if (!table) {
		kcache_uncharge_overhead(cache, kcache_table_footprint());
		err = -ENOMEM;
		goto free_segment;
	}

	spin_lock(&cache->lock);
	hooked = !(cache->databases & BIT(db)) && !kcache_is(cache, KCACHE_DEAD);
	if (hooked) {
		WRITE_ONCE(cache->databases, cache->databases | BIT(db));
		rcu_assign_pointer(cache->tables[db], table);
	}
	spin_unlock(&cache->lock);
	if (hooked)
		return 0;

	kcache_table_free(cache, table);
free_segment:
	kcache_pages_free(cache, seg, 0);
	return err;
}

/* Split the segment where @key belongs, unless that has changed meanwhile. */
int kcache_room_split(struct kcache_room *room, const struct kcache_key *key, bool needs_node)
{
	struct kcache_segment *upper = new_segment(room);
	struct kcache *cache = room->cache;
	struct kcache_node *node = NULL;
	struct kcache_place place;
	bool split;

	if (IS_ERR(upper))
		return PTR_ERR(upper);
	if (needs_node)
		node = kcache_room_zalloc(room, sizeof(*node));
	if (IS_ERR(node)) {
		kcache_pages_free(cache, upper, 0);
		return PTR_ERR(node);
	}

	kcache_place_lock(&place, cache, key->db, kcache_hash_position(key->hash));
	/* Making room may have evicted a few from it, which is no reason to throw that away. */
	split = kcache_place_population(&place, false) > KCACHE_MERGE_COUNT &&
		kcache_segment_can_split(place.seg) &&
		kcache_split_needs_node(place.seg) == needs_node;
	if (split)
		kcache_table_split(cache, place.table, place.seg, upper, node);
	kcache_place_unlock(&place);

	if (!split) {
		kcache_object_free(cache, node, sizeof(*node));
		kcache_pages_free(cache, upper, 0);
	}
	return 0;
}
