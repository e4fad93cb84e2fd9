/* SPDX-License-Identifier: GPL-2.0 */
/* A locked spot in a table: all changes to keys are made through one. */
#ifndef _KCACHE_PLACE_H
#define _KCACHE_PLACE_H

#include "cache.h"

/**
 * struct kcache_place - Where a key is, or would be
 * @cache: The cache.
 * @table: The database's table. While it has none, this and @seg are NULL.
 * @seg: The locked segment.
 * @entry: The entry at hand, or NULL.
 * @garbage: Blobs to free once the lock has been released.
 * @slot: The slot of @entry.
 * @db: The database.
 * @srcu_idx: The read-side section that keeps @table and @seg.
 * @thinned: A removal has left @seg sparse enough to try a merge.
 */
struct kcache_place {
	struct kcache *cache;
	struct kcache_table *table;
	struct kcache_segment *seg;
	struct kcache_entry *entry;
	struct llist_node *garbage;
	unsigned int slot;
	unsigned int db;
	int srcu_idx;
	bool thinned;
};

/* Find the table, but lock nothing yet. */
static __always_inline void kcache_place_enter(struct kcache_place *place, struct kcache *cache,
					       unsigned int db)
	__acquires(&kcache_srcu)
{
	/* One by one: a whole structure is cleared by a string instruction, slow to start. */
	place->cache = cache;
	place->db = db;
	place->seg = NULL;
	place->entry = NULL;
	place->garbage = NULL;
	place->thinned = false;
	place->srcu_idx = srcu_read_lock(&kcache_srcu);
	place->table = kcache_table(cache, db);
}

static __always_inline void kcache_place_seize(struct kcache_place *place, u32 position)
	__acquires(&place->seg->lock)
{
	if (likely(place->table))
		place->seg = kcache_table_lock(place->table, position);
	else
		__acquire(&place->seg->lock);
}

static __always_inline void kcache_place_lock(struct kcache_place *place, struct kcache *cache,
					      unsigned int db, u32 position)
	__acquires(&kcache_srcu) __acquires(&place->seg->lock)
{
	kcache_place_enter(place, cache, db);
	kcache_place_seize(place, position);
}

/* Do what had to wait for the lock to be released. Sleeps if anything was removed. */
static __always_inline void kcache_place_leave(struct kcache_place *place)
	__releases(&kcache_srcu)
{
	if (unlikely(place->thinned))
		kcache_table_merge(place->cache, place->table, READ_ONCE(place->seg->prefix));
	srcu_read_unlock(&kcache_srcu, place->srcu_idx);
	if (unlikely(place->garbage))
		kcache_garbage_free(place->cache, place->garbage);
}

static __always_inline void kcache_place_unlock(struct kcache_place *place)
	__releases(&place->seg->lock) __releases(&kcache_srcu)
{
	if (likely(place->seg))
		kcache_segment_unlock(place->seg);
	else
		__release(&place->seg->lock);
	kcache_place_leave(place);
}

/* Look for @key, dead or alive. */
static __always_inline struct kcache_entry *kcache_place_find(struct kcache_place *place,
							      const struct kcache_key *key)
{
	u32 shape;

	place->entry = likely(place->seg) ?
		       kcache_segment_find(place->seg, key, NULL, &place->slot, &shape) : NULL;
	return place->entry;
}

static inline struct kcache_entry *kcache_place_move(struct kcache_place *place, unsigned int slot)
{
	place->slot = slot;
	place->entry = kcache_segment_entry(place->seg, slot);
	return place->entry;
}

/* The key of the entry at hand. This hashes it. */
static inline struct kcache_key kcache_place_key(const struct kcache_place *place)
{
	u32 len = kcache_entry_key_len(place->entry);

	return (struct kcache_key){
		.bytes = place->entry->data,
		.hash = kcache_hash(place->cache, place->entry->data, len),
		.len = len,
		.db = place->db,
	};
}

/*
 * Go on to the next entry of a sample, round the end of the segment, which must
 * have one. Neighbours have nothing in common but some bits of a keyed hash, so
 * a run of them is as good as that many draws.
 */
static __always_inline struct kcache_entry *kcache_place_sample(struct kcache_place *place,
								bool timed)
{
	unsigned int slot = kcache_segment_next(place->seg, place->slot + 1, timed);

	if (unlikely(slot == KCACHE_SLOTS))
		slot = kcache_segment_next(place->seg, 0, timed);
	return kcache_place_move(place, slot);
}

/* How many entries kcache_place_sample() can give before it repeats one. */
static inline unsigned int kcache_place_population(const struct kcache_place *place, bool timed)
{
	if (!place->seg)
		return 0;
	return timed ? place->seg->nr_timed : place->seg->count;
}

void kcache_place_seize_random(struct kcache_place *place, bool timed)
	__acquires(&place->seg->lock);
void kcache_place_announce(struct kcache_place *place, const struct kcache_key *key,
			   enum kcache_cause cause);
void kcache_place_remove(struct kcache_place *place, const struct kcache_key *key,
			 enum kcache_cause cause, bool lazy);
void kcache_place_expire(struct kcache_place *place, const struct kcache_key *key, u64 now);

/**
 * kcache_place_detach - Take the entry at hand out of the table
 * @place: The place.
 * @key: Its key, or NULL if the caller has not hashed it. Often nobody has to.
 * @cause: Why.
 *
 * Return: The entry. Its slot and its blob are the caller's.
 */
static __always_inline struct kcache_entry *
kcache_place_detach(struct kcache_place *place, const struct kcache_key *key,
		    enum kcache_cause cause)
{
	bool observed = atomic_read(&place->cache->observers);
	struct kcache_entry *entry = place->entry;
	struct kcache_segment *seg = place->seg;
	struct kcache_key own __uninitialized;

	if (!key && (observed || kcache_slot_is_displaced(seg, place->slot))) {
		own = kcache_place_key(place);
		key = &own;
	}
	kcache_segment_remove(seg, place->slot, key ? key->hash : 0);
	kcache_expires_update(place->cache, &place->table->expires, seg, place->slot, KCACHE_NEVER);
	kcache_table_count(place->table, -1, kcache_entry_footprint(entry),
			   kcache_entry_deadline(entry) != KCACHE_NEVER);
	if (observed)
		kcache_place_announce(place, key, cause);
	place->thinned |= kcache_segment_may_merge(seg);
	place->entry = NULL;
	return entry;
}

/* Let go of the blob of @entry, if it has one. */
static inline void kcache_place_drop_blob(struct kcache_place *place, struct kcache_entry *entry,
					  bool lazy)
{
	struct kcache_blob *blob = kcache_entry_blob(entry);

	if (!blob)
		return;
	lazy &= kcache_entry_value_len(entry) > kcache_setting(place->cache, KCACHE_LAZY_THRESHOLD);
	kcache_blob_drop(place->cache, blob, lazy, &place->garbage);
}

/* Tell local copies, leases and subscribers of a change, if there are any. */
static inline void kcache_place_changed(struct kcache_place *place, const struct kcache_key *key,
					enum kcache_cause cause)
{
	if (unlikely(atomic_read(&place->cache->observers)))
		kcache_place_announce(place, key, cause);
}

#endif /* _KCACHE_PLACE_H */
