// SPDX-License-Identifier: GPL-2.0
/*
 * Choosing a victim, as Redis does: a few random keys join a pool of the best
 * candidates so far, and the best of those goes. No list is kept in order, so
 * a read has nothing to move.
 */

#include "adaptive.h"
#include "place.h"
#include "rank.h"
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
	u32 clock;
	bool timed;
};

/* The lowest score goes first. @entry is NULL when a candidate is scored again. */
static __always_inline u64 score(struct hunt *hunt, const struct kcache_candidate *candidate,
				 const struct kcache_entry *entry)
{
	u32 recency = KCACHE_CLOCK_MASK - kcache_rank_idle(candidate->rank, hunt->clock);

	switch (hunt->policy->ranking) {
	case KCACHE_BY_DEADLINE:
		return entry ? kcache_entry_deadline(entry) : candidate->score;
	case KCACHE_BY_CHANCE:
		return kcache_random(hunt->cache);
	case KCACHE_BY_FREQUENCY:
		return (u64)kcache_lfu_count(hunt->cache, candidate->rank, hunt->clock) << 32 | recency;
	case KCACHE_BY_DENSITY:
		return kcache_adaptive_score(hunt->cache, candidate->rank, hunt->clock,
					     candidate->footprint, entry);
	default:
		return recency;
	}
}

static struct kcache_candidate *pool_at(struct kcache_pool *pool, unsigned int i)
{
	return &pool->ring[(pool->first + i) % KCACHE_POOL_SIZE];
}

/* Put @candidate in its place among the first @i, and over whatever was next. */
static void pool_sift(struct kcache_pool *pool, unsigned int i,
		      const struct kcache_candidate *candidate)
{
	for (; i && pool_at(pool, i - 1)->score > candidate->score; i--)
		*pool_at(pool, i) = *pool_at(pool, i - 1);
	*pool_at(pool, i) = *candidate;
}

static void pool_refresh(struct hunt *hunt)
{
	struct kcache_pool *pool = hunt->pool;
	unsigned int i;

	lockdep_assert_held(&pool->lock);

	if (pool->policy != hunt->policy)
		pool->count = 0;
	pool->policy = hunt->policy;
	pool->clock = hunt->clock;
	for (i = 0; i < pool->count; i++) {
		struct kcache_candidate candidate = *pool_at(pool, i);

		candidate.score = score(hunt, &candidate, NULL);
		pool_sift(pool, i, &candidate);
	}
}

/* Offer the pool up to @wanted keys of a locked segment. Returns how many it had. */
static unsigned int sample_segment(struct hunt *hunt, struct kcache_place *place,
				   unsigned int wanted)
{
	unsigned int found = min(kcache_place_population(place, hunt->timed), wanted), left;
	struct kcache_pool *pool = hunt->pool;

	spin_lock(&pool->lock);
	if (unlikely(pool->clock != hunt->clock || pool->policy != hunt->policy))
		pool_refresh(hunt);
	for (left = found; left; left--) {
		struct kcache_entry *entry = kcache_place_sample(place, hunt->timed);
		struct kcache_candidate candidate = { .rank = READ_ONCE(entry->rank) };

		if (hunt->policy->ranking == KCACHE_BY_DENSITY)
			candidate.footprint = kcache_entry_footprint(entry);
		candidate.score = score(hunt, &candidate, entry);
		if (pool->count == KCACHE_POOL_SIZE &&
		    candidate.score >= pool_at(pool, KCACHE_POOL_SIZE - 1)->score)
			continue;

		candidate.version = kcache_entry_version(entry);
		if (kcache_room_spares(hunt->room, candidate.version))
			continue;
		candidate.position = place->seg->prefix;
		candidate.slot = place->slot;
		candidate.db = place->db;
		if (pool->count < KCACHE_POOL_SIZE)
			pool->count++;
		pool_sift(pool, pool->count - 1, &candidate);
	}
	spin_unlock(&pool->lock);
	return found;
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
		found = sample_segment(hunt, &place, wanted);
		kcache_place_unlock(&place);
		wanted -= found;
	} while (found && wanted);
}

static bool pool_pop(struct hunt *hunt, struct kcache_candidate *candidate)
{
	struct kcache_pool *pool = hunt->pool;
	bool found;

	spin_lock(&pool->lock);
	found = pool->count && pool->policy == hunt->policy;
	if (found) {
		*candidate = *pool_at(pool, 0);
		pool->first++;
		pool->count--;
	}
	spin_unlock(&pool->lock);
	return found;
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
	if (hunt->policy->ranking == KCACHE_BY_DENSITY) {
		key = kcache_place_key(place);
		hashed = &key;
		kcache_adaptive_evicted(cache, key.hash, READ_ONCE(entry->rank));
	}
	kcache_place_detach(place, hashed, KCACHE_CAUSE_EVICT);
	kcache_place_drop_blob(place, entry, kcache_setting(cache, KCACHE_LAZY_EVICTION));
	/* The usual case in a full cache: the writer takes over the slot, and no other can. */
	if (class == room->class && !room->slot)
		room->slot = entry;
	else
		kcache_slot_free(cache, entry, class);
}

/* Evict the best candidate that has been neither changed nor used since it was sampled. */
static bool evict_from_pool(struct hunt *hunt)
{
	struct kcache_candidate candidate;
	struct kcache_place place;
	bool evicted = false;

	while (!evicted && pool_pop(hunt, &candidate)) {
		kcache_debug_yield();
		kcache_place_lock(&place, hunt->cache, candidate.db, candidate.position);
		evicted = place.seg && kcache_place_move(&place, candidate.slot) &&
			  kcache_entry_version(place.entry) == candidate.version &&
			  !kcache_room_spares(hunt->room, candidate.version) &&
			  READ_ONCE(place.entry->rank) == candidate.rank;
		if (evicted)
			remove_victim(hunt, &place);
		kcache_place_unlock(&place);
	}
	return evicted;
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

/* Evict one key. Returns false if the policy allows none. May sleep. */
bool kcache_evict(struct kcache_room *room)
{
	/* Changing the policy waits for this section, so no victim is that of an older one. */
	int idx = srcu_read_lock(&kcache_srcu);
	struct kcache *cache = room->cache;
	struct hunt hunt = {
		.cache = cache,
		.room = room,
		.policy = kcache_policy(cache),
		.pool = raw_cpu_ptr(&cache->cpu->pool),
		.clock = kcache_clock(cache),
	};
	bool evicted = false;
	unsigned int tries;

	hunt.timed = hunt.policy->victims == KCACHE_VICTIMS_TIMED;
	if (hunt.policy->victims == KCACHE_VICTIMS_ALL ||
	    (hunt.timed && kcache_next_deadline(cache) != KCACHE_NEVER)) {
		if (hunt.policy->ranking == KCACHE_BY_DENSITY)
			kcache_adaptive_learn(cache, hunt.clock);
		for (tries = 0; !evicted && tries < TRIES; tries++) {
			sample(&hunt);
			evicted = evict_from_pool(&hunt);
		}
		evicted = evicted || evict_any(&hunt);
	}
	srcu_read_unlock(&kcache_srcu, idx);
	return evicted;
}
