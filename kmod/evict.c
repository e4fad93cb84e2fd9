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
#define TRIES		8
/* With fewer samples than this, a whole bucket would be far more than was asked for. */
#define WHOLE_BUCKETS	5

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
	struct kcache_entry *entry;
	u64 score;
	u32 rank;
	u32 slot;
};

/* The lowest score goes first. A candidate is scored again by its @footprint, with no @entry. */
static __always_inline u64 score(struct hunt *hunt, enum kcache_ranking ranking, u32 rank,
				 u32 footprint, struct kcache_entry *entry)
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
					     entry ? kcache_entry_footprint(entry) : footprint,
					     entry);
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
			own = score(hunt, ranking, old->rank, old->footprint, NULL);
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

static noinline void remember(struct hunt *hunt, const struct kcache_place *place,
			      struct kcache_entry *entry, u64 score, u32 rank, u32 slot)
{
	bool weighs = hunt->policy->ranking == KCACHE_BY_DENSITY;

	*kcache_pool_add(hunt->pool, score) = (struct kcache_candidate){
		.version = kcache_entry_version(entry),
		.position = place->seg->prefix,
		.rank = rank,
		.footprint = weighs ? kcache_entry_footprint(entry) : 0,
		.slot = slot,
		.db = place->db,
	};
}

static __always_inline void offer(struct hunt *hunt, const struct kcache_place *place,
				  const struct sighting *seen)
{
	if (seen->score < kcache_mark_score(hunt->pool->worst))
		remember(hunt, place, seen->entry, seen->score, seen->rank, seen->slot);
}

/* Clear random bits of @slots, one for each byte, until at most @count are left. */
static noinline u64 thin_out(struct hunt *hunt, u64 slots, unsigned int count)
{
	while (hweight64(slots) > count)
		slots &= rol64(~0xffULL, kcache_random(hunt->cache) * BITS_PER_BYTE);
	return slots;
}

static __always_inline int sample_by(struct hunt *hunt, enum kcache_ranking ranking,
				     const struct kcache_place *place, unsigned int b, int wanted,
				     struct sighting *result)
{
	struct sighting best = { .score = KCACHE_NO_SCORE }, seen;
	int left = wanted;

	for (; left > 0; b = b + 1 < KCACHE_BUCKETS ? b + 1 : 0) {
		struct kcache_bucket *bucket = &place->seg->buckets[b];
		u64 slots = kcache_bucket_slots(bucket, hunt->timed);

		if (unlikely(hunt->samples < WHOLE_BUCKETS))
			slots = thin_out(hunt, slots, left);
		for (; slots; slots &= slots - 1, left--) {
			unsigned int i = __ffs64(slots) / BITS_PER_BYTE;

			seen.entry = kcache_bucket_entry(bucket, i);
			seen.rank = READ_ONCE(seen.entry->rank);
			seen.slot = b * KCACHE_BUCKET_SLOTS + i;
			seen.score = score(hunt, ranking, seen.rank, 0, seen.entry);
			if (seen.score < best.score)
				swap(seen, best);
			offer(hunt, place, &seen);
		}
	}
	*result = best;
	return wanted - left;
}

/*
 * Look at @wanted keys of a locked segment, which has that many, from bucket @b
 * on. The best goes to @best, and the pool is offered the others. Returns how many
 * there were: buckets are taken whole, since stopping within one would favour
 * the keys that follow empty slots, and cost half a percent in misses.
 */
static __always_inline int sample_buckets(struct hunt *hunt, const struct kcache_place *place,
					  unsigned int b, int wanted, struct sighting *best)
{
	enum kcache_ranking ranking = hunt->policy->ranking;

	/* A loop of their own for the two that are used most. */
	if (ranking == KCACHE_BY_USE)
		return sample_by(hunt, KCACHE_BY_USE, place, b, wanted, best);
	if (ranking == KCACHE_BY_DENSITY)
		return sample_by(hunt, KCACHE_BY_DENSITY, place, b, wanted, best);
	return sample_by(hunt, ranking, place, b, wanted, best);
}

/* Finishing the last bucket adds two or three, unless few keys are open to eviction. */
static int samples_wanted(struct hunt *hunt)
{
	return hunt->timed || hunt->samples < WHOLE_BUCKETS ? hunt->samples : hunt->samples - 2;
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
	int wanted = samples_wanted(hunt), found;
	struct kcache_place place;
	struct sighting best;

	do {
		kcache_place_enter(&place, hunt->cache, random_db(hunt));
		kcache_place_seize_random(&place, hunt->timed);
		found = min_t(int, kcache_place_population(&place, hunt->timed), wanted);
		pool_lock(hunt);
		found = sample_buckets(hunt, &place, place.slot / KCACHE_BUCKET_SLOTS, found,
				       &best);
		offer(hunt, &place, &best);
		spin_unlock(&hunt->pool->lock);
		kcache_place_unlock(&place);
		wanted -= found;
	} while (found && wanted > 0);
}

static __always_inline void remove_victim(struct hunt *hunt, struct kcache_place *place)
{
	struct kcache_entry *entry = place->entry;
	unsigned int class = kcache_class_of(entry->shape);
	struct kcache_room *room = hunt->room;
	struct kcache *cache = hunt->cache;
	struct kcache_key key, *hashed = NULL;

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

/* Whether the policy leaves any key open to eviction. */
bool kcache_can_evict(struct kcache *cache)
{
	enum kcache_victims victims = kcache_victims(cache);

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
	hunt->samples = kcache_setting(cache, KCACHE_MAXMEMORY_SAMPLES);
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
	if (hunt.victims == KCACHE_VICTIMS_ALL ||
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
	struct kcache_candidate candidate;
	struct sighting best;
	struct hunt hunt;
	bool at_hand;
	int wanted;

	hunt_begin(&hunt, room);
	wanted = samples_wanted(&hunt);
	if (hunt.victims == KCACHE_VICTIMS_NONE ||
	    kcache_place_population(held, hunt.timed) < wanted)
		return;
	if (hunt.policy->ranking == KCACHE_BY_DENSITY &&
	    kcache_adaptive_is_due(hunt.cache, hunt.model))
		return;

	pool_lock(&hunt);
	sample_buckets(&hunt, held, reciprocal_scale(kcache_random(hunt.cache), KCACHE_BUCKETS),
		       wanted, &best);
	at_hand = best.score <= kcache_mark_score(hunt.pool->best);
	if (!at_hand) {
		kcache_pool_pop(hunt.pool, &candidate);
		offer(&hunt, held, &best);
	}
	spin_unlock(&hunt.pool->lock);

	place = *held;
	if (!at_hand) {
		while (!evict_nested(&hunt, &place, held->seg, &candidate) &&
		       take_best(&hunt, &candidate))
			;
	} else if (best.entry != held->entry) {
		place.entry = best.entry;
		place.slot = best.slot;
		remove_victim(&hunt, &place);
	}
	held->garbage = place.garbage;
}
