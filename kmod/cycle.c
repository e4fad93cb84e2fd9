// SPDX-License-Identifier: GPL-2.0
/*
 * Active expiry: reclaiming dead keys that nobody asks for.
 *
 * A cycle first samples as Redis does, which also tells how many are dead. That
 * alone leaves a small dead share for minutes, so the rest of its budget sweeps
 * the segments that the expires index says are due.
 */

#include "place.h"
#include "trace.h"

/* Keys in a sample, and about the most that are reclaimed under one hold of a lock. */
#define ROUND		20
#define BUDGET_MAX_NS	(25 * NSEC_PER_MSEC)

struct run {
	struct kcache *cache;
	u64 now;
	u64 end_ns;
	unsigned long sampled;
	unsigned long sampled_dead;
	unsigned long swept;
};

static u64 period_ns(const struct kcache *cache)
{
	return NSEC_PER_SEC / kcache_setting(cache, KCACHE_HZ);
}

static bool is_enabled(const struct kcache *cache)
{
	return kcache_setting(cache, KCACHE_ACTIVE_EXPIRE) != KCACHE_EXPIRE_OFF &&
	       !kcache_is(cache, KCACHE_REPLICA) && !kcache_is(cache, KCACHE_DEAD);
}

/* Let others run, and say whether the cycle may go on. */
static bool has_time(struct run *run)
{
	u64 ns;

	cond_resched();
	ns = ktime_get_boottime_ns();
	run->now = ns / NSEC_PER_MSEC;
	return ns < run->end_ns && is_enabled(run->cache);
}

/* Draw one sample from @db. Returns whether over a quarter of it was dead. */
static bool sample(struct run *run, unsigned int db)
{
	unsigned int seen = 0, dead = 0, found;
	struct kcache_place place;

	do {
		unsigned int left;

		kcache_place_enter(&place, run->cache, db);
		kcache_place_seize_random(&place, true);
		found = min(kcache_place_population(&place, true), ROUND - seen);
		for (left = found; left; left--) {
			if (kcache_entry_deadline(kcache_place_sample(&place, true)) < run->now) {
				kcache_place_expire(&place, NULL, run->now);
				dead++;
			}
		}
		kcache_place_unlock(&place);
		seen += found;
	} while (found && seen < ROUND);

	run->sampled += seen;
	run->sampled_dead += dead;
	return dead * 4 > seen;
}

/* Returns false if the time ran out. The next cycle then starts with the next database. */
static bool sample_databases(struct run *run)
{
	struct kcache_cycle *cycle = &run->cache->cycle;
	unsigned int left;

	for (left = KCACHE_DATABASES; left; left--) {
		unsigned int db = cycle->db++ % KCACHE_DATABASES;
		bool again = READ_ONCE(run->cache->databases) & BIT(db);

		while (again) {
			again = sample(run, db);
			if (!has_time(run))
				return false;
		}
	}
	return true;
}

/* Reclaim a bucket's dead, and make its earliest deadline exact. Returns how many. */
static noinline unsigned int sweep_bucket(struct kcache_place *place, unsigned int b, u64 now)
{
	struct kcache_bucket *bucket = &place->seg->buckets[b];
	u64 earliest = KCACHE_BOUND_MAX;
	unsigned int dead = 0, timed;

	for (timed = bucket->timed; timed; timed &= timed - 1) {
		u64 deadline = kcache_entry_deadline(kcache_bucket_entry(bucket, __ffs(timed)));

		if (deadline < now) {
			kcache_place_move(place, b * KCACHE_BUCKET_SLOTS + __ffs(timed));
			kcache_place_expire(place, NULL, now);
			dead++;
		} else {
			earliest = min(earliest, deadline);
		}
	}
	bucket->earliest = earliest;
	return dead;
}

static unsigned int sweep_segment(struct kcache_place *place, u64 now)
{
	struct kcache_segment *seg = place->seg;
	u64 earliest = KCACHE_BOUND_MAX;
	unsigned int dead = 0, b;

	lockdep_assert_held(&seg->lock);

#pragma GCC unroll 64
	for (b = 0; b < KCACHE_BUCKETS; b++) {
		u64 bound = seg->buckets[b].earliest;

		if (likely(bound >= earliest))
			continue;
		if (bound < now) {
			if (dead >= ROUND)
				return dead;
			dead += sweep_bucket(place, b, now);
			bound = min_t(u64, earliest, seg->buckets[b].earliest);
		}
		earliest = bound;
	}
	if (seg->nr_timed)
		kcache_expires_requeue(place->cache, &place->table->expires, seg, earliest);
	return dead;
}

/* The database whose sweep has been due longest, or -ENOENT. */
static int most_overdue(struct kcache *cache, u64 now)
{
	int idx = srcu_read_lock(&kcache_srcu), first = -ENOENT;
	struct kcache_table *table;
	unsigned long dbs;
	unsigned int db;

	kcache_for_each_table(table, db, dbs, cache) {
		u64 earliest = READ_ONCE(table->expires.earliest);

		if (earliest < now) {
			now = earliest;
			first = db;
		}
	}
	srcu_read_unlock(&kcache_srcu, idx);
	return first;
}

/*
 * Sweep the segments that have been due longest, for about a round of keys.
 * Returns how many that reclaimed, which may be none, or -ENOENT if none is due.
 */
int kcache_sweep(struct kcache *cache, u64 now)
{
	int db = most_overdue(cache, now), dead = 0, left = ROUND;
	struct kcache_place place;
	u32 position;

	if (db < 0)
		return db;
	kcache_place_enter(&place, cache, db);
	while (place.table && left-- && dead < ROUND && !place.thinned &&
	       kcache_expires_due(&place.table->expires, now, &position)) {
		place.seg = kcache_table_lock(place.table, position);
		dead += sweep_segment(&place, now);
		kcache_segment_unlock(place.seg);
	}
	kcache_place_leave(&place);
	return dead;
}

/* Returns false if the time ran out. Keys that die meanwhile are for the next cycle. */
static bool sweep_databases(struct run *run)
{
	u64 now = run->now;
	int dead;

	while ((dead = kcache_sweep(run->cache, now)) >= 0) {
		run->swept += dead;
		if (!has_time(run))
			return false;
	}
	return true;
}

/* The timer is off while no key has a TTL. */
static void start_timer(struct kcache *cache, u64 delay_ns)
{
	struct kcache_cycle *cycle = &cache->cycle;

	lockdep_assert_held(&cycle->lock);

	cycle->armed = is_enabled(cache) && kcache_next_deadline(cache) != KCACHE_NEVER;
	if (cycle->armed)
		hrtimer_start(&cycle->timer, ns_to_ktime(delay_ns), HRTIMER_MODE_REL);
}

static void account(struct run *run, bool finished, u64 busy_ns)
{
	struct kcache *cache = run->cache;
	struct kcache_cycle *cycle = &cache->cycle;
	unsigned long stale = run->sampled_dead * 1000000 / (run->sampled ?: 1);

	kcache_count(cache, KCACHE_CYCLES);
	if (!finished)
		kcache_count(cache, KCACHE_CYCLES_CAPPED);
	WRITE_ONCE(cycle->behind, !finished);
	WRITE_ONCE(cycle->busy_ns, cycle->busy_ns + busy_ns);
	/* The weight that Redis gives to each cycle. */
	WRITE_ONCE(cycle->stale_ppm, (cycle->stale_ppm * 19 + stale) / 20);
	trace_kcache_expire_cycle(cache->name, run->sampled, run->sampled_dead, run->swept, busy_ns,
				  !finished);

	/* A TTL that is set or removed moves no page, but changes what may be evicted. */
	if (++cycle->since_tidy >= kcache_setting(cache, KCACHE_HZ) &&
	    kcache_victims(cache) == KCACHE_VICTIMS_TIMED) {
		cycle->since_tidy = 0;
		kcache_tidy_soon(cache);
	}
}

static void cycle_work(struct work_struct *work)
{
	struct kcache *cache = container_of(work, struct kcache, cycle.work);
	u64 start = ktime_get_boottime_ns(), period = period_ns(cache), busy = 0;
	struct run run = {
		.cache = cache,
		.now = start / NSEC_PER_MSEC,
		.end_ns = start + min_t(u64, period / 4, BUDGET_MAX_NS),
	};

	if (kcache_is(cache, KCACHE_DEAD))
		return;
	if (is_enabled(cache)) {
		bool finished;

		kcache_debug_work_begin();
		finished = sample_databases(&run);
		if (finished && kcache_setting(cache, KCACHE_ACTIVE_EXPIRE) == KCACHE_EXPIRE_SWEEP)
			finished = sweep_databases(&run);
		kcache_debug_work_end();
		busy = ktime_get_boottime_ns() - start;
		account(&run, finished, busy);
	}

	spin_lock(&cache->cycle.lock);
	/* However late this cycle ended, three quarters of a period belong to others. */
	period = period_ns(cache);
	start_timer(cache, period - min(busy, period / 4));
	if (!cache->cycle.armed) {
		WRITE_ONCE(cache->cycle.behind, false);
		WRITE_ONCE(cache->cycle.stale_ppm, 0);
		kcache_tidy_soon(cache);
	}
	spin_unlock(&cache->cycle.lock);
}

static enum hrtimer_restart cycle_timer(struct hrtimer *timer)
{
	queue_work(kcache_wq, &container_of(timer, struct kcache_cycle, timer)->work);
	return HRTIMER_NORESTART;
}

void kcache_cycle_init(struct kcache *cache)
{
	spin_lock_init(&cache->cycle.lock);
	INIT_WORK(&cache->cycle.work, cycle_work);
	hrtimer_setup(&cache->cycle.timer, cycle_timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
}

/* A table has got its first deadline. */
void kcache_cycle_arm(struct kcache *cache)
{
	spin_lock(&cache->cycle.lock);
	if (!cache->cycle.armed)
		start_timer(cache, period_ns(cache));
	spin_unlock(&cache->cycle.lock);
}

/* A setting or the role has changed. */
void kcache_cycle_restart(struct kcache *cache)
{
	spin_lock(&cache->cycle.lock);
	start_timer(cache, period_ns(cache));
	spin_unlock(&cache->cycle.lock);
}
