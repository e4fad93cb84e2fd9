// SPDX-License-Identifier: GPL-2.0
/* Removing a key, for whatever cause, and telling those who need to know. */

#include "feed.h"
#include "lease.h"
#include "place.h"
#include "stamps.h"

/*
 * Lock a random segment, ready for kcache_place_sample(). A random position
 * favours each segment by its share of the hash space, and so by its keys.
 * If @timed, it is one that has deadlines, unless none has.
 */
void kcache_place_seize_random(struct kcache_place *place, bool timed)
	__acquires(&place->seg->lock)
{
	u32 position = kcache_random(place->cache);
	/* The directory uses the top bits; mixing lets the rest choose the slot. */
	u64 more = position * GOLDEN_RATIO_64;

	if (timed && place->table &&
	    !READ_ONCE(kcache_table_segment(place->table, position)->nr_timed))
		kcache_expires_random(&place->table->expires, ror64(more, 32), &position);
	kcache_place_seize(place, position);
	place->slot = reciprocal_scale(upper_32_bits(more), KCACHE_SLOTS);
}

void kcache_place_announce(struct kcache_place *place, const struct kcache_key *key,
			   enum kcache_cause cause)
{
	lockdep_assert(place->seg->changing);

	kcache_stamps_bump(place->cache, key->hash);
	/* Whoever is computing a key that ran out or was evicted is still doing right. */
	if (!(cause & (KCACHE_CAUSE_EXPIRE | KCACHE_CAUSE_EVICT)) &&
	    kcache_table_is_current(place->cache, place->db, place->table))
		kcache_lease_void(place->cache, key);
	kcache_feed_emit(place->cache, place->table, key, cause);
}

/* Detach the entry at hand and free it; if @lazy, a large value in the background. */
void kcache_place_remove(struct kcache_place *place, const struct kcache_key *key,
			 enum kcache_cause cause, bool lazy)
{
	struct kcache_entry *entry = kcache_place_detach(place, key, cause);

	kcache_place_drop_blob(place, entry, lazy);
	kcache_slot_free(place->cache, entry, kcache_class_of(entry->shape));
}

/* Reclaim the entry at hand, which is dead. */
void kcache_place_expire(struct kcache_place *place, const struct kcache_key *key, u64 now)
{
	struct kcache *cache = place->cache;
	u64 lag = now - kcache_entry_deadline(place->entry);

	kcache_count(cache, KCACHE_EXPIRED);
	this_cpu_add(cache->cpu->counters[KCACHE_EXPIRED_LAG], lag);
	if (lag > this_cpu_read(cache->cpu->counters[KCACHE_EXPIRED_LAG_MAX]))
		this_cpu_write(cache->cpu->counters[KCACHE_EXPIRED_LAG_MAX], lag);
	kcache_place_remove(place, key, KCACHE_CAUSE_EXPIRE,
			    kcache_setting(cache, KCACHE_LAZY_EXPIRE));
}
