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
#include "alloc.h"
#include "trace.h"

/* Samples that may come to nothing before every segment is looked at. */
#define VAIN_SAMPLES_MAX	8

/**
 * struct victim_search - One search for a key to evict, within one RCU read-side section
 * @cache: The cache.
 * @ctx: Who needs the memory.
 * @policy: The policy. A change of policy waits for the section to end.
 * @pool: The candidates of the CPU on which the search began.
 * @model: The adaptive model, if the policy uses it and the cache has one.
 * @garbage: Counts the victim's blob, to be freed once the section has ended.
 * @victims: The keys that may go.
 * @clock: The rank clock.
 * @samples: How many keys to look at.
 */
struct victim_search {
	struct kcache *cache;
	struct kcache_alloc_ctx *ctx;
	const struct kcache_policy *policy;
	struct kcache_pool *pool;
	struct kcache_model *model;
	size_t *garbage;
	enum kcache_subset victims;
	u32 clock;
	int samples;
};

/* A key that has just been sampled, in a segment that is still locked. */
struct sample {
	u64 score;
	unsigned int slot;
};

/* The lowest score goes first. A pool's candidate is scored again by its @size, with no @entry. */
static __always_inline u64 victim_score(const struct victim_search *search,
					enum kcache_ranking ranking, u32 rank, u32 size,
					u8 cost, struct kcache_entry *entry, bool sampled)
{
	u32 recency = kcache_rank_recency(rank, search->clock);

	switch (ranking) {
	case KCACHE_BY_DEADLINE:
		return kcache_entry_deadline(entry);
	case KCACHE_BY_CHANCE:
		return kcache_random(search->cache);
	case KCACHE_BY_FREQUENCY:
		return (u64)kcache_lfu_count(search->cache->header, rank, search->clock) << 32 | recency;
	case KCACHE_BY_DENSITY:
		return kcache_adaptive_score(search->model, rank, search->clock,
					     sampled ? kcache_entry_size(entry) : size,
					     kcache_cost_doublings(search->cache, cost), sampled);
	default:
		return recency;
	}
}

/* Scores depend on the clock, and mean nothing under another policy. */
static noinline void pool_rescore(struct victim_search *search)
{
	enum kcache_ranking ranking = search->policy->ranking;
	struct kcache_pool *pool = search->pool;
	unsigned int i;

	for (i = 0; i < KCACHE_POOL_SIZE; i++) {
		const struct kcache_candidate *old = &pool->candidates[i];
		u64 score = kcache_mark_score(pool->marks[i]);

		if (pool->policy != search->policy)
			score = KCACHE_NO_SCORE;
		if (score != KCACHE_NO_SCORE && ranking != KCACHE_BY_DEADLINE)
			score = victim_score(search, ranking, old->rank, old->size, old->cost, NULL,
					     false);
		kcache_pool_mark(pool, i, score);
	}
	kcache_pool_find_best(pool);
	kcache_pool_find_worst(pool);
	pool->policy = search->policy;
	pool->clock = search->clock;
}

static __always_inline void pool_lock(struct victim_search *search)
	__acquires(&search->pool->lock)
{
	spin_lock(&search->pool->lock);
	if (unlikely(search->pool->clock != search->clock ||
		     search->pool->policy != search->policy))
		pool_rescore(search);
}

static noinline void pool_add_sample(struct kcache_pool *pool, const struct kcache_cursor *cursor,
				     struct sample sample)
{
	struct kcache_entry *entry = kcache_slot_entry(cursor->cache, cursor->seg, sample.slot);

	*kcache_pool_add(pool, sample.score) = (struct kcache_candidate){
		.version = kcache_entry_version(entry),
		.position = cursor->seg->prefix,
		.rank = READ_ONCE(cursor->seg->ranks[sample.slot]),
		.size = min_t(size_t, kcache_entry_size(entry), U32_MAX),
		.slot = sample.slot,
		.db = cursor->db,
		.cost = kcache_slot_traits(cursor->seg, sample.slot) & KCACHE_TRAIT_COST,
	};
}

static __always_inline void pool_offer(struct kcache_pool *pool, const struct kcache_cursor *cursor,
				       struct sample sample)
{
	if (unlikely(sample.score < kcache_mark_score(pool->worst)))
		pool_add_sample(pool, cursor, sample);
}

static bool pool_take_best(struct victim_search *search, struct kcache_candidate *candidate)
{
	bool found;

	pool_lock(search);
	found = kcache_pool_pop(search->pool, candidate);
	spin_unlock(&search->pool->lock);
	return found;
}

static __always_inline struct kcache_bucket *
next_bucket_with(struct kcache_segment *seg, struct kcache_bucket *bucket, enum kcache_subset subset)
{
	struct kcache_bucket *first = seg->page->buckets;

	do {
		if (++bucket == first + KCACHE_BUCKETS)
			bucket = first;
	} while (!kcache_bucket_slots(bucket, subset));
	return bucket;
}

/* Where victims are few, a loop for each subset saves an eighth of the benchmark's case "few-ttls". */
static __always_inline struct kcache_bucket *
next_victims_bucket(struct kcache_segment *seg, struct kcache_bucket *bucket, enum kcache_subset victims)
{
	if (victims == KCACHE_SUBSET_TIMED)
		return next_bucket_with(seg, bucket, KCACHE_SUBSET_TIMED);
	if (victims == KCACHE_SUBSET_DISPOSABLE)
		return next_bucket_with(seg, bucket, KCACHE_SUBSET_DISPOSABLE);
	return next_bucket_with(seg, bucket, KCACHE_SUBSET_ALL);
}

static __always_inline struct sample sample_by(const struct victim_search *search,
					       enum kcache_ranking ranking,
					       enum kcache_subset victims,
					       const struct kcache_cursor *cursor, int count)
{
	struct sample best = { .score = KCACHE_NO_SCORE };
	struct kcache_segment *seg = cursor->seg;
	struct kcache_bucket *bucket = kcache_slot_bucket(seg, seg->hand);
	u64 slots = kcache_bucket_slots(bucket, victims) &
		    kcache_slots_from(seg->hand) << BITS_PER_BYTE;

	lockdep_assert_held(&seg->lock);

	do {
		struct kcache_entry *entry = NULL;
		struct sample sample;
		size_t i;

		if (!slots) {
			bucket = next_victims_bucket(seg, bucket, victims);
			slots = kcache_bucket_slots(bucket, victims);
		}
		i = __ffs64(slots) / BITS_PER_BYTE;
		slots &= slots - 1;
		/* The other rankings need not touch the entry, which would be a cache miss. */
		if (ranking == KCACHE_BY_DEADLINE || ranking == KCACHE_BY_DENSITY)
			entry = kcache_bucket_entry(search->cache, bucket, i);
		sample.slot = kcache_bucket_slot(seg, bucket, i);
		sample.score = victim_score(search, ranking, READ_ONCE(seg->ranks[sample.slot]), 0,
					    bucket->traits[i] & KCACHE_TRAIT_COST, entry, true);
		seg->hand = sample.slot;
		if (sample.score < best.score)
			swap(sample, best);
		pool_offer(search->pool, cursor, sample);
	} while (--count);
	return best;
}

/*
 * Look at the next @count victims of a locked segment, which has that many and at
 * least one. Returns the best, and offers the pool the others.
 */
static __always_inline struct sample sample_segment(const struct victim_search *search,
						    const struct kcache_cursor *cursor, int count)
{
	enum kcache_ranking ranking = search->policy->ranking;

	/* Loops of their own save the two policies of the benchmark's case "evict" 5%. */
	if (search->victims == KCACHE_SUBSET_ALL && ranking == KCACHE_BY_USE)
		return sample_by(search, KCACHE_BY_USE, KCACHE_SUBSET_ALL, cursor, count);
	if (search->victims == KCACHE_SUBSET_ALL && ranking == KCACHE_BY_DENSITY)
		return sample_by(search, KCACHE_BY_DENSITY, KCACHE_SUBSET_ALL, cursor, count);
	return sample_by(search, ranking, search->victims, cursor, count);
}

static unsigned int estimate_keys(struct victim_search *search, struct kcache_table *table)
{
	struct kcache_segment *seg = kcache_table_segment(table, 0);

	if (search->victims == KCACHE_SUBSET_TIMED && kcache_ttl_index_empty(&table->ttl_index))
		return 0;
	if (search->victims == KCACHE_SUBSET_DISPOSABLE) {
		seg = kcache_table_segment(table, kcache_random_position(search->cache));
		return atomic_read(&table->nr_segments) * READ_ONCE(seg->nr_disposable);
	}
	if (READ_ONCE(seg->mask))
		return atomic_read(&table->nr_segments) * (KCACHE_SLOTS / 2);
	return READ_ONCE(seg->count);
}

/* A database with victims: by its number of keys, or else @evenly. */
static unsigned int random_db(struct victim_search *search, bool evenly)
{
	unsigned long dbs = READ_ONCE(search->cache->dbs.present), total = 0;
	unsigned int db, chosen = 0;
	struct kcache_table *table;

	if (likely(is_power_of_2(dbs)))
		return __ffs(dbs);
	kcache_for_each_table(table, db, dbs, search->cache) {
		unsigned int weight = min(estimate_keys(search, table), evenly ? 1 : UINT_MAX);

		total += weight;
		if (weight && mul_u64_u32_shr(total, kcache_random(search->cache), 32) < weight)
			chosen = db;
	}
	return chosen;
}

static void sample_into_pool(struct victim_search *search, bool evenly)
{
	int wanted = search->samples, found;
	struct kcache_cursor cursor;

	do {
		kcache_cursor_enter(&cursor, search->cache, random_db(search, evenly));
		kcache_cursor_lock_random(&cursor, search->victims);
		found = min_t(int, kcache_cursor_population(&cursor, search->victims), wanted);
		if (found) {
			pool_lock(search);
			pool_offer(search->pool, &cursor, sample_segment(search, &cursor, found));
			spin_unlock(&search->pool->lock);
		}
		kcache_cursor_unlock(&cursor);
		wanted -= found;
	} while (found && wanted);
}

/*
 * Redis samples every database each time, and so soon finds the stale keys of a
 * small one. Now and then is enough for that. Chance and density need fair draws.
 */
static bool wants_extra_sample(struct victim_search *search)
{
	enum kcache_ranking ranking = search->policy->ranking;

	return !is_power_of_2(READ_ONCE(search->cache->dbs.present)) &&
	       ranking != KCACHE_BY_CHANCE && ranking != KCACHE_BY_DENSITY &&
	       kcache_random(search->cache) % 4 == 0;
}

static __always_inline void remove_victim(struct victim_search *search,
					  struct kcache_cursor *cursor)
{
	struct kcache_entry *entry = cursor->entry;
	unsigned int class = kcache_class_of(entry->shape);
	struct kcache_alloc_ctx *ctx = search->ctx;
	struct kcache *cache = search->cache;
	struct kcache_key key __uninitialized, *hashed = NULL;

	kcache_count(cache, ctx->cause);
	if (trace_kcache_evict_enabled())
		trace_kcache_evict(cache->name, cursor->db, kcache_entry_footprint(cache, entry),
				   ctx->cause);
	if (search->model) {
		key = kcache_cursor_key(cursor);
		hashed = &key;
		kcache_adaptive_evicted(cache, search->model, key.hash,
					READ_ONCE(*kcache_cursor_rank(cursor)), search->clock);
	}
	kcache_cursor_detach(cursor, hashed, KCACHE_CAUSE_EVICT);
	kcache_entry_drop_blob(cache, entry, kcache_setting(cache, KCACHE_CFG_LAZY_EVICTION),
			       search->garbage);
	/* The usual case in a full cache: the writer takes over the object, and no other can. */
	if (class == ctx->class && !ctx->object)
		ctx->object = entry;
	else
		kcache_object_free(cache, entry, class);
}

/* Evict @candidate from its locked segment, unless it has been changed or used meanwhile. */
static __always_inline bool evict_candidate(struct victim_search *search,
					    struct kcache_cursor *cursor,
					    const struct kcache_candidate *candidate)
{
	struct kcache_entry *entry = kcache_cursor_move(cursor, candidate->slot);

	if (!entry || kcache_entry_version(entry) != candidate->version ||
	    READ_ONCE(*kcache_cursor_rank(cursor)) != candidate->rank ||
	    kcache_alloc_protects(search->ctx, candidate->version))
		return false;
	remove_victim(search, cursor);
	return true;
}

static bool evict_from_pool(struct victim_search *search)
{
	struct kcache_candidate candidate;
	struct kcache_cursor cursor;
	bool evicted = false;

	while (!evicted && pool_take_best(search, &candidate)) {
		kcache_debug_delay();
		kcache_cursor_lock(&cursor, search->cache, candidate.db, candidate.position);
		if (cursor.seg)
			evicted = evict_candidate(search, &cursor, &candidate);
		kcache_cursor_unlock(&cursor);
	}
	return evicted;
}

static __always_inline void victim_search_begin(struct victim_search *search,
						struct kcache_alloc_ctx *ctx,
						size_t *garbage)
{
	struct kcache *cache = ctx->cache;

	search->cache = cache;
	search->ctx = ctx;
	search->policy = kcache_policy(cache);
	search->pool = raw_cpu_ptr(&cache->cpu->pool);
	search->model = search->policy->ranking == KCACHE_BY_DENSITY ? kcache_model(cache) : NULL;
	search->garbage = garbage;
	search->victims = kcache_victims_under(cache, search->policy);
	search->clock = kcache_clock(cache);
	search->samples = DIV_ROUND_UP(kcache_setting(cache, KCACHE_CFG_MAXMEMORY_SAMPLES), 2);
}

static bool evict_by_sampling(struct kcache_alloc_ctx *ctx, size_t *garbage)
{
	struct victim_search search;
	bool evicted = false;
	unsigned int tries;

	rcu_read_lock();
	victim_search_begin(&search, ctx, garbage);
	for (tries = 0; tries < VAIN_SAMPLES_MAX; tries++) {
		if (evicted || search.victims == KCACHE_SUBSET_NONE)
			break;
		sample_into_pool(&search, false);
		if (wants_extra_sample(&search))
			sample_into_pool(&search, true);
		evicted = evict_from_pool(&search);
	}
	rcu_read_unlock();
	return evicted;
}

/* Evict any key that may go from the segment at *@position, and move that to the next. */
static bool evict_from_segment(struct kcache_alloc_ctx *ctx, unsigned int db, u32 *position)
{
	struct victim_search search;
	struct kcache_cursor cursor;
	unsigned int left = 0;
	bool found = false;

	kcache_cursor_lock(&cursor, ctx->cache, db, *position);
	victim_search_begin(&search, ctx, &cursor.garbage);
	if (search.victims != KCACHE_SUBSET_NONE)
		left = kcache_cursor_population(&cursor, search.victims);
	for (cursor.slot = 0; left && !found; left--) {
		kcache_cursor_sample(&cursor, search.victims);
		found = !kcache_alloc_protects(ctx, kcache_entry_version(cursor.entry));
	}
	if (found)
		remove_victim(&search, &cursor);
	*position = cursor.seg ? kcache_segment_end(cursor.seg) : 0;
	kcache_cursor_unlock(&cursor);
	return found;
}

/* Look through @db from @position to its end. */
static bool evict_from_table(struct kcache_alloc_ctx *ctx, unsigned int db, u32 position)
{
	do {
		if (evict_from_segment(ctx, db, &position))
			return true;
		cond_resched();
	} while (position);
	return false;
}

/*
 * Random samples keep missing, so there is next to nothing left. Look everywhere, but
 * start at random: the segments that earlier walks have cleared would make each longer.
 */
static bool evict_by_walking(struct kcache_alloc_ctx *ctx)
{
	unsigned long dbs = READ_ONCE(ctx->cache->dbs.present);
	unsigned int db;

	for_each_set_bit(db, &dbs, KCACHE_DATABASES)
		if (evict_from_table(ctx, db, kcache_random_position(ctx->cache)) ||
		    evict_from_table(ctx, db, 0))
			return true;
	return false;
}

/* The totals are a sum over all CPUs, and one segment usually has the answer. */
static bool first_segments_have(struct kcache *cache, enum kcache_subset subset)
{
	struct kcache_table *table;
	bool found = false;
	unsigned long dbs;
	unsigned int db;

	rcu_read_lock();
	kcache_for_each_table(table, db, dbs, cache) {
		struct kcache_segment *seg = kcache_table_segment(table, 0);

		/* Without the lock, since the answer is out of date at once anyway. */
		found |= data_race(kcache_segment_population(seg, subset));
	}
	rcu_read_unlock();
	return found;
}

/* Whether the policy leaves any key open to eviction. */
bool kcache_can_evict(struct kcache *cache)
{
	enum kcache_subset victims = kcache_victims(cache);

	if (victims == KCACHE_SUBSET_NONE || victims == KCACHE_SUBSET_ALL)
		return victims == KCACHE_SUBSET_ALL;
	if (first_segments_have(cache, victims))
		return true;
	if (victims == KCACHE_SUBSET_TIMED)
		return kcache_totals(cache).timed_keys > 0;
	return kcache_totals(cache).disposable_keys > 0;
}

/* Evict one key. Returns false if the policy allows none. */
bool kcache_evict(struct kcache_alloc_ctx *ctx)
{
	struct kcache *cache = ctx->cache;
	size_t garbage = 0;

	might_sleep();

	if (!kcache_can_evict(cache))
		return false;
	if (kcache_policy(cache)->ranking == KCACHE_BY_DENSITY)
		kcache_adaptive_learn(cache);
	if (!evict_by_sampling(ctx, &garbage))
		return evict_by_walking(ctx);
	kcache_garbage_free(cache, garbage);
	return true;
}

/* Evict the old value of the writer's own @key after all, if the policy allows. */
void kcache_evict_protected(struct kcache_alloc_ctx *ctx, const struct kcache_key *key)
{
	struct victim_search search;
	struct kcache_cursor cursor;
	struct kcache_entry *entry;

	kcache_alloc_note_total(ctx);
	kcache_cursor_lock(&cursor, ctx->cache, key->db, kcache_hash_position(key->hash));
	victim_search_begin(&search, ctx, &cursor.garbage);
	entry = kcache_cursor_find(&cursor, key);
	if (entry && search.victims != KCACHE_SUBSET_NONE &&
	    kcache_segment_next(cursor.seg, cursor.slot, search.victims) == cursor.slot)
		remove_victim(&search, &cursor);
	kcache_alloc_protect(ctx, cursor.entry);
	kcache_cursor_unlock(&cursor);
}

/* Evict @candidate while @held is locked. Another segment's lock can then only be tried. */
static bool evict_nested(struct victim_search *search, struct kcache_cursor *victim,
			 struct kcache_segment *held, const struct kcache_candidate *candidate)
{
	struct kcache_segment *seg = kcache_table_segment(victim->table, candidate->position);
	bool evicted = false;

	victim->seg = seg;
	if (seg == held)
		return evict_candidate(search, victim, candidate);
	if (!spin_trylock(&seg->lock))
		return false;
	if (kcache_segment_covers(seg, candidate->position) && !seg->nr_claims)
		evicted = evict_candidate(search, victim, candidate);
	kcache_segment_unlock(seg);
	return evicted;
}

/**
 * kcache_evict_locked - Try to evict one key for a writer that stays locked
 * @ctx: The writer's allocation. It gets the victim's object, if that is of its class.
 * @held: The writer's cursor, in a cache that has no other database.
 *
 * The general way to evict is to unlock, lock a random segment, sample it, lock the
 * victim's segment, and then start the write again. But the hash has made the writer's
 * own segment a random one, so it serves for the sample, and usually holds the victim
 * too. That saves a third of the benchmark's case "evict".
 *
 * The victim gets a cursor of its own, so that @held stays on the writer's key. That
 * cursor borrows the lock and the RCU section of @held and is never exited: a blob to
 * free joins the garbage of @held, and a merge is left for a later removal.
 */
void kcache_evict_locked(struct kcache_alloc_ctx *ctx, struct kcache_cursor *held)
{
	struct kcache_candidate candidate __uninitialized;
	struct victim_search search __uninitialized;
	struct kcache_cursor victim __uninitialized;
	struct sample best;
	bool best_is_here;

	victim_search_begin(&search, ctx, &held->garbage);
	if (search.victims == KCACHE_SUBSET_NONE ||
	    kcache_cursor_population(held, search.victims) < search.samples)
		return;
	if (search.policy->ranking == KCACHE_BY_DENSITY &&
	    kcache_adaptive_is_due(search.cache, search.model))
		return;

	pool_lock(&search);
	best = sample_segment(&search, held, search.samples);
	best_is_here = best.score <= kcache_mark_score(search.pool->best);
	if (!best_is_here) {
		kcache_pool_pop(search.pool, &candidate);
		pool_offer(search.pool, held, best);
	}
	spin_unlock(&search.pool->lock);

	victim = *held;
	if (best_is_here) {
		if (kcache_cursor_move(&victim, best.slot) != held->entry)
			remove_victim(&search, &victim);
		return;
	}
	while (!evict_nested(&search, &victim, held->seg, &candidate))
		if (!pool_take_best(&search, &candidate))
			break;
}
