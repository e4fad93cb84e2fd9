// SPDX-License-Identifier: GPL-2.0
/*
 * Choosing a victim, as Redis does: a few keys join a pool of the best candidates
 * so far, and the best of those goes. No list is kept in order, so a read has
 * nothing to move.
 *
 * Segments are sampled at random, but the keys of one in turn. Random draws would
 * keep overlooking some keys, and take twice as many looks for as good a choice.
 */

#include "adaptive.h"
#include "room.h"
#include "trace.h"

/* Samples that may come to nothing before every segment is looked at. */
#define TRIES		8

const struct kcache_policy kcache_policies[] = {
	{ "noeviction",		KCACHE_VICTIMS_NONE,	KCACHE_BY_USE },
	{ "allkeys-lru",	KCACHE_VICTIMS_ALL,	KCACHE_BY_USE },
	{ "allkeys-lfu",	KCACHE_VICTIMS_ALL,	KCACHE_BY_FREQUENCY },
	{ "allkeys-lrm",	KCACHE_VICTIMS_ALL,	KCACHE_BY_WRITE },
	{ "allkeys-random",	KCACHE_VICTIMS_ALL,	KCACHE_BY_CHANCE },
	{ "allkeys-adaptive",	KCACHE_VICTIMS_ALL,	KCACHE_BY_DENSITY },
	{ "volatile-lru",	KCACHE_VICTIMS_TIMED,	KCACHE_BY_USE },
	{ "volatile-lfu",	KCACHE_VICTIMS_TIMED,	KCACHE_BY_FREQUENCY },
	{ "volatile-lrm",	KCACHE_VICTIMS_TIMED,	KCACHE_BY_WRITE },
	{ "volatile-random",	KCACHE_VICTIMS_TIMED,	KCACHE_BY_CHANCE },
	{ "volatile-adaptive",	KCACHE_VICTIMS_TIMED,	KCACHE_BY_DENSITY },
	{ "volatile-ttl",	KCACHE_VICTIMS_TIMED,	KCACHE_BY_DEADLINE },
	{}
};

/* One search for a victim. */
struct hunt {
	struct kcache *cache;
	struct kcache_room *room;
	const struct kcache_policy *policy;
	struct kcache_pool *pool;
	struct kcache_model *model;
	enum kcache_victims victims;
	u32 clock;
	int samples;
	bool timed;
};

/* A key that has just been sampled, in a segment that is still locked. */
struct sighting {
	u64 score;
	unsigned int slot;
};

/* The lowest score goes first. A candidate is scored again by its @size, with no @entry. */
static __always_inline u64 score(const struct hunt *hunt, enum kcache_ranking ranking, u32 rank,
				 u32 size, struct kcache_entry *entry, bool sighted)
{
	u32 recency = kcache_rank_recency(rank, hunt->clock);

	switch (ranking) {
	case KCACHE_BY_DEADLINE:
		return kcache_entry_deadline(entry);
	case KCACHE_BY_CHANCE:
		return kcache_random(hunt->cache);
	case KCACHE_BY_FREQUENCY:
		return (u64)kcache_lfu_count(hunt->cache, rank, hunt->clock) << 32 | recency;
	case KCACHE_BY_DENSITY:
		return kcache_adaptive_score(hunt->model, rank, hunt->clock,
					     sighted ? kcache_entry_size(entry) : size, sighted);
	default:
		return recency;
	}
}

/* Scores depend on the clock, and mean nothing under another policy. */
static noinline void rescore(struct hunt *hunt)
{
	enum kcache_ranking ranking = hunt->policy->ranking;
	struct kcache_pool *pool = hunt->pool;
	unsigned int i;

	for (i = 0; i < KCACHE_POOL_SIZE; i++) {
		const struct kcache_candidate *old = &pool->candidates[i];
		u64 own = kcache_mark_score(pool->marks[i]);

		if (pool->policy != hunt->policy)
			own = KCACHE_NO_SCORE;
		if (own != KCACHE_NO_SCORE && ranking != KCACHE_BY_DEADLINE)
			own = score(hunt, ranking, old->rank, old->size, NULL, false);
		kcache_pool_mark(pool, i, own);
	}
	kcache_pool_find_best(pool);
	kcache_pool_find_worst(pool);
	pool->policy = hunt->policy;
	pool->clock = hunt->clock;
}

static __always_inline void pool_lock(struct hunt *hunt)
	__acquires(&hunt->pool->lock)
{
	spin_lock(&hunt->pool->lock);
	if (unlikely(hunt->pool->clock != hunt->clock || hunt->pool->policy != hunt->policy))
		rescore(hunt);
}

static noinline void remember(struct kcache_pool *pool, const struct kcache_place *place,
			      struct sighting seen)
{
	struct kcache_entry *entry = kcache_slot_entry(place->seg, seen.slot);

	*kcache_pool_add(pool, seen.score) = (struct kcache_candidate){
		.version = kcache_entry_version(entry),
		.position = place->seg->prefix,
		.rank = READ_ONCE(entry->rank),
		.size = min_t(size_t, kcache_entry_size(entry), U32_MAX),
		.slot = seen.slot,
		.db = place->db,
	};
}

static __always_inline void offer(struct kcache_pool *pool, const struct kcache_place *place,
				  struct sighting seen)
{
	if (unlikely(seen.score < kcache_mark_score(pool->worst)))
		remember(pool, place, seen);
}

static __always_inline struct sighting sample_by(const struct hunt *hunt,
						 enum kcache_ranking ranking, bool timed,
						 const struct kcache_place *place, int count)
{
	struct sighting best = { .score = KCACHE_NO_SCORE };
	struct kcache_segment *seg = place->seg;
	struct kcache_bucket *bucket = kcache_slot_bucket(seg, seg->hand);
	u64 slots = kcache_bucket_slots(bucket, timed) &
		    kcache_slots_from(seg->hand) << BITS_PER_BYTE;

	lockdep_assert_held(&seg->lock);

	do {
		struct kcache_entry *entry;
		struct sighting seen;
		size_t i;

		while (!slots) {
			bucket = kcache_next_bucket(seg, bucket, 1);
			slots = kcache_bucket_slots(bucket, timed);
		}
		i = __ffs64(slots) / BITS_PER_BYTE;
		slots &= slots - 1;
		entry = kcache_bucket_entry(bucket, i);
		seen.score = score(hunt, ranking, READ_ONCE(entry->rank), 0, entry, true);
		seen.slot = kcache_bucket_slot(seg, bucket, i);
		seg->hand = seen.slot;
		if (seen.score < best.score)
			swap(seen, best);
		offer(hunt->pool, place, seen);
	} while (--count);
	return best;
}

/*
 * Look at the next @count keys of a locked segment, which has that many and at
 * least one. Returns the best, and offers the pool the others.
 */
static __always_inline struct sighting sample_segment(const struct hunt *hunt,
						      const struct kcache_place *place, int count)
{
	enum kcache_ranking ranking = hunt->policy->ranking;

	/* A loop of their own for the two that are used most. */
	if (!hunt->timed && ranking == KCACHE_BY_USE)
		return sample_by(hunt, KCACHE_BY_USE, false, place, count);
	if (!hunt->timed && ranking == KCACHE_BY_DENSITY)
		return sample_by(hunt, KCACHE_BY_DENSITY, false, place, count);
	return sample_by(hunt, ranking, hunt->timed, place, count);
}

static unsigned int weight(struct hunt *hunt, struct kcache_table *table)
{
	struct kcache_segment *seg = kcache_table_segment(table, 0);

	if (hunt->timed && kcache_expires_empty(&table->expires))
		return 0;
	if (READ_ONCE(seg->mask))
		return atomic_read(&table->nr_segments) * (KCACHE_SLOTS / 2);
	return READ_ONCE(seg->count);
}

/* A database with victims: by its number of keys, or else @evenly. */
static unsigned int random_db(struct hunt *hunt, bool evenly)
{
	unsigned long dbs = READ_ONCE(hunt->cache->databases), total = 0;
	unsigned int db, chosen = 0;
	struct kcache_table *table;

	if (likely(is_power_of_2(dbs)))
		return __ffs(dbs);
	kcache_for_each_table(table, db, dbs, hunt->cache) {
		unsigned int own = min(weight(hunt, table), evenly ? 1 : UINT_MAX);

		total += own;
		if (own && mul_u64_u32_shr(total, kcache_random(hunt->cache), 32) < own)
			chosen = db;
	}
	return chosen;
}

static void sample(struct hunt *hunt, bool evenly)
{
	int wanted = hunt->samples, found;
	struct kcache_place place;

	do {
		kcache_place_enter(&place, hunt->cache, random_db(hunt, evenly));
		kcache_place_seize_random(&place, hunt->timed);
		found = min_t(int, kcache_place_population(&place, hunt->timed), wanted);
		if (found) {
			pool_lock(hunt);
			offer(hunt->pool, &place, sample_segment(hunt, &place, found));
			spin_unlock(&hunt->pool->lock);
		}
		kcache_place_unlock(&place);
		wanted -= found;
	} while (found && wanted);
}

/*
 * Redis samples every database each time, and so soon finds the stale keys of a
 * small one. Now and then is enough for that. Chance and density need fair draws.
 */
static bool wants_extra_sample(struct hunt *hunt)
{
	enum kcache_ranking ranking = hunt->policy->ranking;

	return !is_power_of_2(READ_ONCE(hunt->cache->databases)) && ranking != KCACHE_BY_CHANCE &&
	       ranking != KCACHE_BY_DENSITY && kcache_random(hunt->cache) % 4 == 0;
}

static __always_inline void remove_victim(struct hunt *hunt, struct kcache_place *place)
{
	struct kcache_entry *entry = place->entry;
	unsigned int class = kcache_class_of(entry->shape);
	struct kcache_room *room = hunt->room;
	struct kcache *cache = hunt->cache;
	struct kcache_key key __uninitialized, *hashed = NULL;

	kcache_count(cache, room->cause);
	if (trace_kcache_evict_enabled())
		trace_kcache_evict(cache->name, place->db, kcache_entry_footprint(entry),
				   room->cause);
	if (hunt->model) {
		key = kcache_place_key(place);
		hashed = &key;
		kcache_adaptive_evicted(hunt->model, key.hash, READ_ONCE(entry->rank), hunt->clock);
	}
	kcache_place_detach(place, hashed, KCACHE_CAUSE_EVICT);
	kcache_place_drop_blob(place, entry, kcache_setting(cache, KCACHE_LAZY_EVICTION));
	/* The usual case in a full cache: the writer takes over the slot, and no other can. */
	if (class == room->class && !room->slot)
		room->slot = entry;
	else
		kcache_slot_free(cache, entry, class);
}

/* Evict @candidate from its locked segment, unless it has been changed or used meanwhile. */
static __always_inline bool evict_candidate(struct hunt *hunt, struct kcache_place *place,
					    const struct kcache_candidate *candidate)
{
	struct kcache_entry *entry = kcache_place_move(place, candidate->slot);

	if (!entry || kcache_entry_version(entry) != candidate->version ||
	    READ_ONCE(entry->rank) != candidate->rank ||
	    kcache_room_spares(hunt->room, candidate->version))
		return false;
	remove_victim(hunt, place);
	return true;
}

static bool take_best(struct hunt *hunt, struct kcache_candidate *candidate)
{
	bool found;

	pool_lock(hunt);
	found = kcache_pool_pop(hunt->pool, candidate);
	spin_unlock(&hunt->pool->lock);
	return found;
}

static bool evict_from_pool(struct hunt *hunt)
{
	struct kcache_candidate candidate;
	struct kcache_place place;
	bool evicted;

	do {
		if (!take_best(hunt, &candidate))
			return false;

		kcache_debug_yield();
		kcache_place_lock(&place, hunt->cache, candidate.db, candidate.position);
		evicted = place.seg && evict_candidate(hunt, &place, &candidate);
		kcache_place_unlock(&place);
	} while (!evicted);
	return true;
}

/* Random samples keep missing, so there is next to nothing left. Look everywhere. */
static bool evict_any(struct hunt *hunt)
{
	struct kcache_table *table;
	struct kcache_place place;
	bool evicted = false;
	unsigned long dbs;
	unsigned int db;

	kcache_for_each_table(table, db, dbs, hunt->cache) {
		u32 position = 0;

		do {
			unsigned int left;

			kcache_place_lock(&place, hunt->cache, db, position);
			place.slot = 0;
			left = kcache_place_population(&place, hunt->timed);
			while (left-- && !evicted) {
				kcache_place_sample(&place, hunt->timed);
				evicted = !kcache_room_spares(hunt->room,
							      kcache_entry_version(place.entry));
			}
			if (evicted)
				remove_victim(hunt, &place);
			position = place.seg ? kcache_segment_end(place.seg) : 0;
			kcache_place_unlock(&place);
			if (evicted)
				return true;
			cond_resched();
		} while (position);
	}
	return false;
}

static bool has_victims(struct kcache *cache, enum kcache_victims victims)
{
	return victims == KCACHE_VICTIMS_ALL ||
	       (victims == KCACHE_VICTIMS_TIMED && kcache_next_deadline(cache) != KCACHE_NEVER);
}

/* Whether the policy leaves any key open to eviction. */
bool kcache_can_evict(struct kcache *cache)
{
	return has_victims(cache, kcache_victims(cache));
}

/* Under kcache_srcu. Changing the policy waits for that, so no victim is an older policy's. */
static __always_inline void hunt_begin(struct hunt *hunt, struct kcache_room *room)
{
	struct kcache *cache = room->cache;

	hunt->cache = cache;
	hunt->room = room;
	hunt->policy = kcache_policy(cache);
	hunt->pool = raw_cpu_ptr(&cache->cpu->pool);
	hunt->model = hunt->policy->ranking == KCACHE_BY_DENSITY ? kcache_model(cache) : NULL;
	hunt->clock = kcache_clock(cache);
	hunt->samples = DIV_ROUND_UP(kcache_setting(cache, KCACHE_MAXMEMORY_SAMPLES), 2);
	/* Not kcache_victims(), which might see another policy. */
	hunt->victims = kcache_is(cache, KCACHE_REPLICA) ? KCACHE_VICTIMS_NONE :
							   hunt->policy->victims;
	hunt->timed = hunt->victims == KCACHE_VICTIMS_TIMED;
}

/* Evict one key. Returns false if the policy allows none. May sleep. */
bool kcache_evict(struct kcache_room *room)
{
	int idx = srcu_read_lock(&kcache_srcu);
	bool evicted = false;
	unsigned int tries;
	struct hunt hunt;

	hunt_begin(&hunt, room);
	if (has_victims(hunt.cache, hunt.victims)) {
		if (hunt.policy->ranking == KCACHE_BY_DENSITY)
			kcache_adaptive_learn(hunt.cache, hunt.model, hunt.clock);
		for (tries = 0; !evicted && tries < TRIES; tries++) {
			sample(&hunt, false);
			if (wants_extra_sample(&hunt))
				sample(&hunt, true);
			evicted = evict_from_pool(&hunt);
		}
		evicted = evicted || evict_any(&hunt);
	}
	srcu_read_unlock(&kcache_srcu, idx);
	return evicted;
}

/* Evict @candidate while @held is locked. Another segment's lock can then only be tried. */
static __always_inline bool evict_nested(struct hunt *hunt, struct kcache_place *place,
					 struct kcache_segment *held,
					 const struct kcache_candidate *candidate)
{
	bool evicted;

	place->seg = kcache_table_segment(place->table, candidate->position);
	if (place->seg == held)
		return evict_candidate(hunt, place, candidate);
	if (spin_trylock(&place->seg->lock)) {
		evicted = evict_candidate(hunt, place, candidate);
		kcache_segment_unlock(place->seg);
		return evicted;
	}
	return false;
}

/*
 * Try to evict one key for a writer that has locked @held, in a cache of one
 * database. The hash made that segment a random one, so it serves for the sample.
 */
void kcache_evict_beside(struct kcache_room *room, struct kcache_place *held)
{
	struct kcache_place place __uninitialized;
	struct kcache_candidate candidate __uninitialized;
	struct hunt hunt __uninitialized;
	struct sighting best;
	bool at_hand;

	hunt_begin(&hunt, room);
	if (hunt.victims == KCACHE_VICTIMS_NONE ||
	    kcache_place_population(held, hunt.timed) < hunt.samples)
		return;
	if (hunt.policy->ranking == KCACHE_BY_DENSITY &&
	    kcache_adaptive_is_due(hunt.cache, hunt.model))
		return;

	pool_lock(&hunt);
	best = sample_segment(&hunt, held, hunt.samples);
	at_hand = best.score <= kcache_mark_score(hunt.pool->best);
	if (!at_hand) {
		kcache_pool_pop(hunt.pool, &candidate);
		offer(hunt.pool, held, best);
	}
	spin_unlock(&hunt.pool->lock);

	place = *held;
	if (!at_hand) {
		while (!evict_nested(&hunt, &place, held->seg, &candidate) &&
		       take_best(&hunt, &candidate))
			;
	} else if (kcache_place_move(&place, best.slot) != held->entry) {
		remove_victim(&hunt, &place);
	}
	held->garbage = place.garbage;
}
