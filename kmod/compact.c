// SPDX-License-Identifier: GPL-2.0
/*
 * Compaction: emptying a slab by moving its entries to free slots of their class.
 * This is how pages pass between classes, so that the policy chooses victims and
 * the size class does not.
 */

#include "compact.h"
#include "place.h"

/* Find the table slot that leads to @entry, whose key is probably that of @key. */
static bool move_in(struct kcache *cache, struct kcache_key *key, struct kcache_entry *entry,
		    unsigned int class)
{
	struct kcache_entry *copy;
	struct kcache_place place;
	bool found;

	kcache_place_lock(&place, cache, key->db, kcache_hash_position(key->hash));
	found = kcache_place_find(&place, key) == entry;
	copy = found ? kcache_slot_alloc_any(cache, class, false) : NULL;
	if (copy) {
		/* A reader may be storing the rank. */
		data_race(memcpy(copy, entry, kcache_shape_size(entry->shape)));
		kcache_segment_point(place.seg, place.slot, copy);
		kcache_slot_free(cache, entry, class);
	}
	kcache_place_unlock(&place);
	return found;
}

/*
 * Nothing says who owns a slot, so it is read without a lock. If it is being
 * written, or its table was flushed, the lookup does not lead back to it and it
 * stays where it is.
 */
static void move(struct kcache *cache, struct kcache_entry *entry, unsigned int class)
{
	unsigned long dbs = READ_ONCE(cache->databases);
	struct kcache_key key = {
		.bytes = entry->data,
		.len = kcache_shape_key_len(READ_ONCE(entry->shape)),
	};

	key.hash = data_race(kcache_hash(cache, key.bytes, key.len));	/* see above */
	kcache_debug_yield();
	for_each_set_bit(key.db, &dbs, KCACHE_DATABASES)
		if (move_in(cache, &key, entry, class))
			break;
}

static bool empty_one_slab(struct kcache *cache, unsigned int class)
{
	struct kcache_slab *slab = kcache_slab_isolate(cache, class);
	unsigned int index;

	if (!slab)
		return false;
	for (index = 0; index < kcache_classes[class].slots; index++)
		if (!kcache_entry_is_free(kcache_slab_slot(slab, index)))
			move(cache, kcache_slab_slot(slab, index), class);
	if (!kcache_slab_put_back(cache, slab))
		return false;
	kcache_count(cache, KCACHE_COMPACTED);
	return true;
}

static bool is_worth_it(struct kcache *cache, unsigned int class, enum kcache_compaction effort)
{
	unsigned int slots = kcache_classes[class].slots;
	struct kcache_class_usage usage;

	if (effort == KCACHE_COMPACT_ANY)
		return kcache_class_usage(cache, class).free_slots >= slots;
	if (!test_bit(class, cache->slabs.sparse))
		return false;

	/* If this races with a free, the next one sets the bit again. */
	usage = kcache_class_usage(cache, class);
	if (!kcache_class_is_sparse(class, usage.free_slots)) {
		clear_bit(class, cache->slabs.sparse);
		return false;
	}
	return effort == KCACHE_COMPACT_SPARSE || usage.free_slots * 4 >= usage.slabs * slots;
}

/* Empty one slab, which kcache_drain() can then free. Returns false if none could be. */
bool kcache_compact(struct kcache *cache, enum kcache_compaction effort)
{
	unsigned int class = kcache_nr_classes;
	bool emptied = false;

	mutex_lock(&cache->compact_lock);
	/* The largest slots first: they take the fewest moves. */
	while (class-- && !emptied)
		emptied = is_worth_it(cache, class, effort) && empty_one_slab(cache, class);
	mutex_unlock(&cache->compact_lock);
	return emptied;
}
