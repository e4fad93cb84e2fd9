// SPDX-License-Identifier: GPL-2.0
/*
 * The adaptive policy, after LHD (Beckmann et al., NSDI 2018).
 *
 * Each key is in a cell, by its count of uses and its idle age. Hits are counted
 * by cell, and so are the keys that sampling sees; their ratio is the rate at
 * which a key of that cell earns hits. The victim is the key that can expect the
 * fewest for each byte that it holds. A table of ghosts remembers the counts of
 * evicted keys, in case they come back.
 *
 * The statistics are kept without locks: a lost update only blurs them.
 */

#include <linux/slab.h>

#include "adaptive.h"
#include "room.h"

/* A use that comes within this many ticks of the last is part of the same. */
#define BURST		32
#define ONE		256	/* one event, in the model's fixed point */
#define PRIOR_SEEN	(32 * ONE)
#define GHOST_PAGES_MAX	4096

/* What cells are worth before anything has been learned. */
u32 kcache_prior_density[KCACHE_COUNTS][KCACHE_AGES] __ro_after_init;

static u32 count_after(unsigned int count)
{
	return min(count + 1, KCACHE_COUNTS - 1U) + KCACHE_COUNT_NEW;
}

static u32 age_start(unsigned int age)
{
	return 16 * (age < 4 ? age : (2 + age % 2) << (age / 2 - 1));
}

/*
 * A key is worth the best rate of hits that it can reach by staying on to any
 * later age. The prior favours the young and the much used, and is hopeful
 * enough that cells of which little is known get their chance.
 */
static void rate_cells(unsigned int count, const u64 *hits, const u64 *seen, u32 *density)
{
	unsigned int age, end;
	u32 prior[KCACHE_AGES];

	for (age = 0; age < KCACHE_AGES; age++)
		prior[age] = PRIOR_SEEN * 64 * (count + 1) / (age_start(age) + 64);
	for (age = 0; age < KCACHE_AGES; age++) {
		u64 sum_hits = 0, sum_seen = 0, best = 0;

		for (end = age; end < KCACHE_AGES; end++) {
			sum_hits += hits[end] + prior[end];
			sum_seen += seen[end] + PRIOR_SEEN;
			best = max(best, (sum_hits << 16) / sum_seen);
		}
		WRITE_ONCE(density[age], min_t(u64, best, U32_MAX));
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

u32 kcache_adaptive_use(struct kcache *cache, u32 rank, u32 clock, bool read)
{
	struct kcache_model *model = kcache_model(cache);
	unsigned int count = kcache_cell_count(rank);
	u32 idle = kcache_cell_idle(rank, clock);

	/* Hits mean something only beside sightings, which come with evictions. */
	if (model && read && ticks_since(READ_ONCE(model->evicted_at), clock) < KCACHE_TURNOVER)
		this_cpu_inc(model->events->hits[count][kcache_cell_age(idle)]);
	return idle >= BURST ? count_after(count) : count + KCACHE_COUNT_NEW;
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
	return count_after(memory % KCACHE_COUNTS);
}

void kcache_adaptive_evicted(struct kcache_model *model, u64 hash, u32 rank, u32 clock)
{
	u16 fingerprint, *ghost = ghost_of(model, hash, &fingerprint);

	WRITE_ONCE(*ghost, fingerprint * KCACHE_COUNTS + kcache_cell_count(rank));
	this_cpu_inc(model->events->evictions);
	if (ticks_since(READ_ONCE(model->evicted_at), clock) >= KCACHE_TURNOVER / 4)
		WRITE_ONCE(model->evicted_at, clock);
}

static void gather(u64 *sums, u32 *events)
{
	unsigned int age;

	for (age = 0; age < KCACHE_AGES; age++) {
		sums[age] += (u64)READ_ONCE(events[age]) * ONE;
		WRITE_ONCE(events[age], 0);
	}
}

static void learn(struct kcache_model *model)
{
	struct kcache_lessons *lessons = model->lessons;
	unsigned int count, age;
	int cpu;

	lockdep_assert_held(&model->lock);

	for (count = 0; count < KCACHE_COUNTS; count++) {
		u64 *hits = lessons->hits[count], *seen = lessons->seen[count];

		for_each_possible_cpu(cpu) {
			gather(hits, per_cpu_ptr(model->events, cpu)->hits[count]);
			gather(seen, per_cpu_ptr(model->events, cpu)->seen[count]);
		}
		rate_cells(count, hits, seen, lessons->density[count]);
		for (age = 0; age < KCACHE_AGES; age++) {
			hits[age] -= hits[age] / 32;
			seen[age] -= seen[age] / 32;
		}
		cond_resched();
	}
}

/* Ask for a model, or learn; the latter about four times a turnover. May sleep. */
void kcache_adaptive_learn(struct kcache *cache, struct kcache_model *model, u32 clock)
{
	if (!kcache_adaptive_is_due(cache, model))
		return;
	if (!model) {
		WRITE_ONCE(cache->wants_model, true);
		kcache_tidy_now(cache);
		return;
	}
	this_cpu_write(model->events->evictions, 0);
	if (!mutex_trylock(&model->lock))
		return;
	if (ticks_since(model->learned_at, clock) >= KCACHE_TURNOVER / 4) {
		model->learned_at = clock;
		learn(model);
		/* The number of keys may have changed though no page has moved. */
		kcache_tidy_soon(cache);
	}
	mutex_unlock(&model->lock);
}

static size_t events_footprint(void)
{
	return num_possible_cpus() * sizeof(struct kcache_events);
}

static void model_free(struct kcache *cache, struct kcache_model *model)
{
	if (!model)
		return;
	if (model->events) {
		free_percpu(model->events);
		kcache_uncharge_overhead(cache, events_footprint());
	}
	kcache_vector_free(cache, model->ghosts);
	kcache_object_free(cache, model->lessons, sizeof(*model->lessons));
	kcache_object_free(cache, model, sizeof(*model));
}

static size_t model_footprint(unsigned int ghost_pages)
{
	return kmalloc_size_roundup(sizeof(struct kcache_lessons)) + events_footprint() +
	       kcache_vector_footprint(ghost_pages);
}

static struct kcache_model *model_alloc(struct kcache *cache, unsigned int ghost_pages)
{
	struct kcache_room room = kcache_room(cache);
	struct kcache_model *model;

	model = kcache_room_zalloc(&room, sizeof(*model));
	if (IS_ERR(model))
		return NULL;
	mutex_init(&model->lock);
	model->evicted_at = kcache_clock(cache);
	model->learned_at = model->evicted_at;
	model->nr_ghosts = ghost_pages * (PAGE_SIZE / sizeof(u16));

	model->lessons = kcache_room_zalloc(&room, sizeof(*model->lessons));
	if (IS_ERR(model->lessons)) {
		model->lessons = NULL;
		goto fail;
	}
	memcpy(model->lessons->density, kcache_prior_density, sizeof(kcache_prior_density));
	model->ghosts = kcache_room_vector(&room, ghost_pages);
	if (IS_ERR(model->ghosts)) {
		model->ghosts = NULL;
		goto fail;
	}
	if (kcache_room_charge_overhead(&room, events_footprint()))
		goto fail;
	model->events = alloc_percpu_gfp(struct kcache_events, KCACHE_GFP_PERCPU);
	if (model->events)
		return model;
	kcache_uncharge_overhead(cache, events_footprint());
fail:
	model_free(cache, model);
	return NULL;
}

static void model_replace(struct kcache *cache, struct kcache_model *model)
{
	struct kcache_model *old = rcu_replace_pointer(cache->model, model, true);

	if (!old)
		return;
	synchronize_srcu_expedited(&kcache_srcu);
	model_free(cache, old);
}

/*
 * Give a cache that evicts adaptively a model with about a ghost for each key,
 * and take it from any other. Only the tidy work calls this.
 */
void kcache_adaptive_maintain(struct kcache *cache)
{
	struct kcache_model *model = rcu_dereference_protected(cache->model, true), *fresh;
	unsigned int pages;

	if (kcache_policy(cache)->ranking != KCACHE_BY_DENSITY || !READ_ONCE(cache->databases))
		WRITE_ONCE(cache->wants_model, false);
	if (!READ_ONCE(cache->wants_model)) {
		model_replace(cache, NULL);
		return;
	}

	pages = clamp_t(size_t, DIV_ROUND_UP(kcache_census(cache).keys * sizeof(u16), PAGE_SIZE), 1,
			GHOST_PAGES_MAX);
	/* The prior alone does well enough for a cache too small to spare the room. */
	if (model_footprint(pages) > kcache_limit(cache) / 4) {
		model_replace(cache, NULL);
		return;
	}
	if (model && pages <= 2 * model->ghosts->nr_pages && model->ghosts->nr_pages <= 2 * pages)
		return;
	fresh = model_alloc(cache, pages);
	if (!fresh)
		WRITE_ONCE(cache->wants_model, false);	/* until the next eviction */
	else if (model)
		data_race(*fresh->lessons = *model->lessons);	/* a lesson may be under way */
	model_replace(cache, fresh);
}

void kcache_adaptive_exit(struct kcache *cache)
{
	model_free(cache, rcu_dereference_protected(cache->model, true));
}
