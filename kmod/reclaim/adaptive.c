// SPDX-License-Identifier: GPL-2.0
/*
 * The adaptive policy, after LHD (Beckmann et al., NSDI 2018).
 *
 * Each key is in a cell, by its count of uses and its idle age. Hits are counted
 * by cell, and so are the keys that sampling sees; their ratio is the rate at
 * which a key of that cell earns hits. The victim is the key that can expect the
 * fewest for each byte that it holds, with each hit weighted by how long the value
 * took to compute. A table of ghosts remembers the counts of evicted keys, in case
 * they come back.
 *
 * The statistics are kept without locks: a lost update only blurs them.
 */

#include <linux/math64.h>

#include "adaptive.h"

#define ONE		256	/* one event, in the model's fixed point */
#define COST_UNIT_NS	(350 * NSEC_PER_USEC)
#define COST_MEMORY	64	/* the typical cost follows about this many fills */
#define PRIOR_SEEN	(32 * ONE)
/* A workload has changed if this much of the hits, expected and real, is their difference. */
#define SURPRISE_PERCENT	70
/* A difference of so few hits is chance. */
#define SURPRISE_MIN		(32 * ONE)

/* What cells are worth before anything has been learned. */
u32 kcache_prior_density[KCACHE_COUNTS][KCACHE_AGES] __ro_after_init;

static u32 age_start(unsigned int age)
{
	return 16 * (age < 4 ? age : (2 + age % 2) << (age / 2 - 1));
}

/* The ages from one up to @end, taken together. */
struct stay {
	u64 hits;
	u64 seen;
	unsigned int end;
};

static u32 stay_density(const struct stay *stay)
{
	return min_t(u64, (stay->hits << 16) / stay->seen, U32_MAX);
}

/*
 * A key is worth the best rate of hits that it can reach by staying on to any later age.
 * So the best stay from an age takes in each following one that is better than itself.
 * The prior favours the young and the much used, and is hopeful enough that cells of
 * which little is known get their chance.
 */
static void rate_cells(unsigned int count, const u64 *hits, const u64 *seen, u32 *density)
{
	struct stay best[KCACHE_AGES];
	unsigned int age;

	for (age = KCACHE_AGES; age--;) {
		struct stay *stay = &best[age];

		stay->hits = hits[age] + PRIOR_SEEN * 64 * (count + 1) / (age_start(age) + 64);
		stay->seen = seen[age] + PRIOR_SEEN;
		stay->end = age + 1;
		while (stay->end < KCACHE_AGES && density[stay->end] > stay_density(stay)) {
			stay->hits += best[stay->end].hits;
			stay->seen += best[stay->end].seen;
			stay->end = best[stay->end].end;
		}
		WRITE_ONCE(density[age], stay_density(stay));
	}
}

void __init kcache_adaptive_module_init(void)
{
	static const u64 none[KCACHE_AGES] __initconst;
	unsigned int count;

	for (count = 0; count < KCACHE_COUNTS; count++)
		rate_cells(count, none, none, kcache_prior_density[count]);
}

static u32 ticks_since(u32 then, u32 clock)
{
	return kcache_rank_idle(kcache_rank(then, 0), clock);
}

static u16 *ghost_of(struct kcache_model *model, u64 hash, u16 *fingerprint)
{
	u32 index = reciprocal_scale(upper_32_bits(hash), model->nr_ghosts);

	*fingerprint = (lower_16_bits(hash) / KCACHE_COUNTS) ?: 1;
	return kcache_vector_at(model->ghosts, index * sizeof(u16));
}

u32 kcache_adaptive_recall(struct kcache *cache, u64 hash)
{
	struct kcache_model *model = kcache_model(cache);
	u16 fingerprint, *ghost, memory;

	if (!model)
		return KCACHE_COUNT_NEW;
	ghost = ghost_of(model, hash, &fingerprint);
	memory = READ_ONCE(*ghost);
	if (memory / KCACHE_COUNTS != fingerprint)
		return KCACHE_COUNT_NEW;
	WRITE_ONCE(*ghost, 0);
	return kcache_count_after(memory % KCACHE_COUNTS);
}

void kcache_adaptive_evicted(struct kcache *cache, struct kcache_model *model, u64 hash, u32 rank,
			     u32 clock)
{
	u16 fingerprint, *ghost = ghost_of(model, hash, &fingerprint);

	WRITE_ONCE(*ghost, fingerprint * KCACHE_COUNTS + kcache_cell_count(rank));
	this_cpu_inc(model->events->evictions);
	if (ticks_since(READ_ONCE(cache->header->evicted_at), clock) >= KCACHE_TURNOVER / 4)
		WRITE_ONCE(cache->header->evicted_at, clock);
}

static void gather_events(u64 *sums, u32 *events)
{
	unsigned int age;

	for (age = 0; age < KCACHE_AGES; age++) {
		sums[age] += (u64)READ_ONCE(events[age]) * ONE;
		WRITE_ONCE(events[age], 0);
	}
}

/* Add the hits that the keys of one @count have had since the last lesson, and were expected to. */
static void compare_hits(struct kcache_model *model, unsigned int count, u64 *real, u64 *expected)
{
	const u64 *hits = model->cells->hits[count], *seen = model->cells->seen[count];
	unsigned int age, lane;
	int cpu;

	for (age = 0; age < KCACHE_AGES; age++) {
		u64 sightings = 0;

		for (lane = 0; lane < kcache_model_lanes(); lane++)
			*real += (u64)READ_ONCE(model->lanes[lane]->hits[count][age]) * ONE;
		for_each_possible_cpu(cpu)
			sightings += READ_ONCE(per_cpu_ptr(model->events, cpu)->seen[count][age]);
		/* Readers may claim any hits. This then wraps, where mul_u64_u64_div_u64() would trap. */
		*expected += sightings * ((hits[age] + ONE) * ONE * ONE / (seen[age] + ONE)) / ONE;
	}
}

/*
 * Old events fade over several turnovers, which is right for a steady workload. After a
 * change they would keep yesterday's keys and evict today's before their first hit.
 */
static bool workload_has_changed(struct kcache_model *model)
{
	u64 difference = 0, sum = 0;
	unsigned int count;

	for (count = 0; count < KCACHE_COUNTS; count++) {
		u64 real = 0, expected = 0;

		compare_hits(model, count, &real, &expected);
		difference += max(real, expected) - min(real, expected);
		sum += real + expected;
		cond_resched();
	}
	return difference > sum / 100 * SURPRISE_PERCENT + SURPRISE_MIN;
}

static void model_learn(struct kcache_model *model)
{
	struct kcache_cell_stats *cells = model->cells;
	unsigned int count, age, lane;
	int cpu;

	if (workload_has_changed(model)) {
		memset(cells->hits, 0, sizeof(cells->hits));
		memset(cells->seen, 0, sizeof(cells->seen));
	}
	for (count = 0; count < KCACHE_COUNTS; count++) {
		u64 *hits = cells->hits[count], *seen = cells->seen[count];

		for (lane = 0; lane < kcache_model_lanes(); lane++)
			gather_events(hits, model->lanes[lane]->hits[count]);
		for_each_possible_cpu(cpu)
			gather_events(seen, per_cpu_ptr(model->events, cpu)->seen[count]);
		rate_cells(count, hits, seen, cells->density[count]);
		for (age = 0; age < KCACHE_AGES; age++) {
			hits[age] -= hits[age] / 32;
			seen[age] -= seen[age] / 32;
		}
		cond_resched();
	}
}

/* Ask for a model, or learn; the latter about four times a turnover. */
void kcache_adaptive_learn(struct kcache *cache)
{
	struct kcache_reclaim *reclaim = &cache->reclaim;
	u32 clock = kcache_clock(cache);
	struct kcache_model *model;
	bool due;

	might_sleep();

	rcu_read_lock();
	model = kcache_model(cache);
	due = kcache_adaptive_is_due(cache, model);
	if (due && model)
		this_cpu_write(model->events->evictions, 0);
	rcu_read_unlock();
	if (!due)
		return;
	if (!model) {
		WRITE_ONCE(reclaim->wants_model, true);
		kcache_maintain_now(cache);
		return;
	}

	if (!mutex_trylock(&reclaim->model_lock))
		return;
	model = rcu_dereference_protected(reclaim->model, lockdep_is_held(&reclaim->model_lock));
	if (model && ticks_since(model->learned_at, clock) >= KCACHE_TURNOVER / 4) {
		model->learned_at = clock;
		model_learn(model);
		/* The number of keys may have changed though no page has moved. */
		kcache_maintain_soon(cache);
	}
	mutex_unlock(&reclaim->model_lock);
}

/*
 * The cost of a value that took @computed_ns: 1 below 350 us, and one more for each doubling,
 * up to 15 from 2.9 s on. No step lies near a round time such as 1, 2 or 5 ms, so that values
 * which all take that long get the same cost.
 */
u8 kcache_adaptive_cost(struct kcache *cache, u64 computed_ns)
{
	u32 doublings = min(fls64(div_u64(computed_ns, COST_UNIT_NS)), KCACHE_TRAIT_COST - 1);
	u32 typical = READ_ONCE(cache->reclaim.typical_doublings);
	u32 moved = typical - typical / COST_MEMORY + doublings * (KCACHE_DOUBLING / COST_MEMORY);

	if (moved != typical)
		WRITE_ONCE(cache->reclaim.typical_doublings, moved);
	return doublings + 1;
}
