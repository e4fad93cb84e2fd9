// SPDX-License-Identifier: GPL-2.0
/*
 * Choosing a victim, as Redis does: a few random keys join a pool of the best
 * candidates so far, and the best of those goes. No list is kept in order, so
 * a read has nothing to move.
 */

#include "adaptive.h"
#include "room.h"
#include "trace.h"

/* Samples that may come to nothing before every segment is looked at. */
#define TRIES	8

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
	u32 clock;
	bool timed;
};

#define NO_SCORE	(U64_MAX / KCACHE_POOL_SIZE)

static u64 mark(u64 score, unsigned int index)
{
	return score * KCACHE_POOL_SIZE + index;
}

/* Unrolled, these two take three instructions a mark, and no branch to mispredict. */
static u64 pool_best(const struct kcache_pool *pool)
{
	u64 best = U64_MAX;
	unsigned int i;

#pragma GCC unroll 16
	for (i = 0; i < KCACHE_POOL_SIZE; i++)
		best = min(best, pool->marks[i]);
	return best;
}

static u64 pool_worst(const struct kcache_pool *pool)
{
	unsigned int i;
	u64 worst = 0;

#pragma GCC unroll 16
	for (i = 0; i < KCACHE_POOL_SIZE; i++)
		worst = max(worst, pool->marks[i]);
	return worst;
}

/* The lowest score goes first. @entry is NULL when a candidate is scored again. */
static __always_inline u64 score(struct hunt *hunt, enum kcache_ranking ranking, u32 rank,
				 u32 footprint, const struct kcache_entry *entry)
{
	u32 recency = KCACHE_CLOCK_MASK - kcache_rank_idle(rank, hunt->clock);

	switch (ranking) {
	case KCACHE_BY_DEADLINE:
		return kcache_entry_deadline(entry);
	case KCACHE_BY_CHANCE:
		return kcache_random(hunt->cache);
	case KCACHE_BY_FREQUENCY:
		return (u64)kcache_lfu_count(hunt->cache, rank, hunt->clock) << 32 | recency;
	case KCACHE_BY_DENSITY:
		return kcache_adaptive_score(hunt->model, rank, hunt->clock, footprint, entry);
	default:
		return (u64)recency << 8 | kcache_rank_count(rank);
	}
}

static noinline void pool_refresh(struct hunt *hunt)
{
	enum kcache_ranking ranking = hunt->policy->ranking;
	struct kcache_pool *pool = hunt->pool;
	unsigned int i;

	lockdep_assert_held(&pool->lock);

	for (i = 0; i < KCACHE_POOL_SIZE; i++) {
		const struct kcache_candidate *candidate = &pool->candidates[i];

		if (pool->policy != hunt->policy)
			pool->marks[i] = mark(NO_SCORE, i);
		else if (pool->marks[i] != mark(NO_SCORE, i) && ranking != KCACHE_BY_DEADLINE)
			pool->marks[i] = mark(score(hunt, ranking, candidate->rank,
						    candidate->footprint, NULL), i);
	}
	pool->worst = pool_worst(pool);
	pool->policy = hunt->policy;
	pool->clock = hunt->clock;
}

static __always_inline void offer(struct hunt *hunt, const struct kcache_place *place,
				  unsigned int slot, unsigned int count, enum kcache_ranking ranking)
{
	struct kcache_segment *seg = place->seg;
	struct kcache_pool *pool = hunt->pool;
	bool timed = hunt->timed;

	while (count--) {
		struct kcache_entry *entry = kcache_segment_sample(seg, &slot, timed);
		u32 footprint = ranking == KCACHE_BY_DENSITY ? kcache_entry_footprint(entry) : 0;
		u32 rank = READ_ONCE(entry->rank);
		u64 own = mark(score(hunt, ranking, rank, footprint, entry), 0), version;
		unsigned int index = pool->worst % KCACHE_POOL_SIZE;

		if (own >= pool->worst - index)
			continue;
		version = kcache_entry_version(entry);
		if (kcache_room_spares(hunt->room, version))
			continue;
		pool->candidates[index] = (struct kcache_candidate){
			version, seg->prefix, rank, footprint, slot, place->db
		};
		pool->marks[index] = own + index;
		pool->worst = pool_worst(pool);
	}
}

/* Offer the pool @count keys of a locked segment, those after @slot. */
static void pool_fill(struct hunt *hunt, const struct kcache_place *place, unsigned int slot,
		      unsigned int count)
{
	enum kcache_ranking ranking = hunt->policy->ranking;

	lockdep_assert_held(&hunt->pool->lock);

	if (unlikely(hunt->pool->clock != hunt->clock || hunt->pool->policy != hunt->policy))
		pool_refresh(hunt);
	/* A loop of their own for the two that are used most. */
	if (ranking == KCACHE_BY_USE)
		offer(hunt, place, slot, count, KCACHE_BY_USE);
	else if (ranking == KCACHE_BY_DENSITY)
		offer(hunt, place, slot, count, KCACHE_BY_DENSITY);
	else
		offer(hunt, place, slot, count, ranking);
}

static bool pool_pop(struct hunt *hunt, struct kcache_candidate *candidate)
{
	struct kcache_pool *pool = hunt->pool;
	u64 best = pool_best(pool);
	unsigned int index = best % KCACHE_POOL_SIZE;

	lockdep_assert_held(&pool->lock);

	if (best >= mark(NO_SCORE, 0) || pool->policy != hunt->policy)
		return false;
	*candidate = pool->candidates[index];
	pool->marks[index] = mark(NO_SCORE, index);
	pool->worst = max(pool->worst, pool->marks[index]);
	return true;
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

/* A database, with a chance that follows its number of keys. */
static unsigned int random_db(struct hunt *hunt)
{
	unsigned long dbs = READ_ONCE(hunt->cache->databases), total = 0;
	unsigned int db, chosen = 0;
	struct kcache_table *table;

	if (likely(is_power_of_2(dbs)))
		return __ffs(dbs);
	kcache_for_each_table(table, db, dbs, hunt->cache) {
		unsigned int own = weight(hunt, table);

		total += own;
		if (own && mul_u64_u32_shr(total, kcache_random(hunt->cache), 32) < own)
			chosen = db;
	}
	return chosen;
}

static void sample(struct hunt *hunt)
{
	unsigned int wanted = kcache_setting(hunt->cache, KCACHE_MAXMEMORY_SAMPLES), found;
	struct kcache_place place;

	do {
		kcache_place_enter(&place, hunt->cache, random_db(hunt));
		kcache_place_seize_random(&place, hunt->timed);
		found = min(kcache_place_population(&place, hunt->timed), wanted);
		spin_lock(&hunt->pool->lock);
		pool_fill(hunt, &place, place.slot, found);
		spin_unlock(&hunt->pool->lock);
		kcache_place_unlock(&place);
		wanted -= found;
	} while (found && wanted);
}

static void remove_victim(struct hunt *hunt, struct kcache_place *place)
{
	struct kcache_entry *entry = place->entry;
	unsigned int class = kcache_class_of(entry->shape);
	struct kcache_room *room = hunt->room;
	struct kcache *cache = hunt->cache;
	struct kcache_key key, *hashed = NULL;

	kcache_count(cache, room->cause);
	if (trace_kcache_evict_enabled())
		trace_kcache_evict(cache->name, place->db, kcache_entry_footprint(entry), room->cause);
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
static bool evict_candidate(struct hunt *hunt, struct kcache_place *place,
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

static bool evict_from_pool(struct hunt *hunt)
{
	struct kcache_candidate candidate;
	struct kcache_place place;
	bool found, evicted;

	do {
		spin_lock(&hunt->pool->lock);
		found = pool_pop(hunt, &candidate);
		spin_unlock(&hunt->pool->lock);
		if (!found)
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
			left = kcache_place_population(&place, hunt->timed);
			while (left-- && !evicted) {
				kcache_place_sample(&place, hunt->timed);
				evicted = !kcache_room_spares(hunt->room, kcache_entry_version(place.entry));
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

/* Whether the policy leaves any key open to eviction. */
bool kcache_can_evict(struct kcache *cache)
{
	enum kcache_victims victims = kcache_policy(cache)->victims;

	return victims == KCACHE_VICTIMS_ALL ||
	       (victims == KCACHE_VICTIMS_TIMED && kcache_next_deadline(cache) != KCACHE_NEVER);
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
	hunt->timed = hunt->policy->victims == KCACHE_VICTIMS_TIMED;
}

/* Evict one key. Returns false if the policy allows none. May sleep. */
bool kcache_evict(struct kcache_room *room)
{
	int idx = srcu_read_lock(&kcache_srcu);
	bool evicted = false;
	unsigned int tries;
	struct hunt hunt;

	hunt_begin(&hunt, room);
	if (hunt.policy->victims == KCACHE_VICTIMS_ALL ||
	    (hunt.timed && kcache_next_deadline(hunt.cache) != KCACHE_NEVER)) {
		if (hunt.policy->ranking == KCACHE_BY_DENSITY)
			kcache_adaptive_learn(hunt.cache, hunt.model, hunt.clock);
		for (tries = 0; !evicted && tries < TRIES; tries++) {
			sample(&hunt);
			evicted = evict_from_pool(&hunt);
		}
		evicted = evicted || evict_any(&hunt);
	}
	srcu_read_unlock(&kcache_srcu, idx);
	return evicted;
}

/* Evict @candidate while another segment is held. Out of order, its lock can only be tried. */
static bool evict_nested(struct hunt *hunt, struct kcache_place *held,
			 const struct kcache_candidate *candidate)
{
	struct kcache_place place = {
		.cache = hunt->cache, .table = held->table, .garbage = held->garbage, .db = held->db,
		.seg = kcache_table_segment(held->table, candidate->position),
	};
	bool evicted = false;

	if (place.seg == held->seg) {
		evicted = evict_candidate(hunt, &place, candidate);
	} else if (spin_trylock(&place.seg->lock)) {
		evicted = evict_candidate(hunt, &place, candidate);
		kcache_segment_unlock(place.seg);
	}
	held->garbage = place.garbage;
	return evicted;
}

/*
 * Try to evict one key for a writer that has locked @held, in a cache of one
 * database. The hash made that segment a random one, so it serves for the sample.
 */
void kcache_evict_beside(struct kcache_room *room, struct kcache_place *held)
{
	unsigned int count = kcache_setting(room->cache, KCACHE_MAXMEMORY_SAMPLES);
	struct kcache_candidate candidate;
	struct hunt hunt;
	bool found;

	hunt_begin(&hunt, room);
	if (hunt.policy->victims == KCACHE_VICTIMS_NONE ||
	    kcache_place_population(held, hunt.timed) < count ||
	    (hunt.policy->ranking == KCACHE_BY_DENSITY && kcache_adaptive_is_due(hunt.cache, hunt.model)))
		return;

	do {
		spin_lock(&hunt.pool->lock);
		if (count)
			pool_fill(&hunt, held, reciprocal_scale(kcache_random(hunt.cache), KCACHE_SLOTS),
				  count);
		found = pool_pop(&hunt, &candidate);
		spin_unlock(&hunt.pool->lock);
		count = 0;
	} while (found && !evict_nested(&hunt, held, &candidate));
}
