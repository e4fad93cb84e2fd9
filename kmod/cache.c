// SPDX-License-Identifier: GPL-2.0
/* The life of a cache. */

#include <linux/random.h>
#include <linux/slab.h>

#include "adaptive.h"
#include "cache.h"
#include "feed.h"
#include "flush.h"
#include "reclaim.h"
#include "shrinker.h"
#include "stamps.h"

/* An allowance for each of the cache's files in sysfs. */
#define SYSFS_FILE_BYTES	160

static size_t own_footprint(void)
{
	return kmalloc_size_roundup(sizeof(struct kcache)) +
	       kmalloc_size_roundup(sizeof(struct kcache_arena)) +
	       num_possible_cpus() * sizeof(struct kcache_cpu) +
	       (KCACHE_NR_SETTINGS + KCACHE_NR_STATS) * SYSFS_FILE_BYTES;
}

/* Whatever a change in usage or settings calls for, but no client should wait for. */
static void tidy(struct work_struct *work)
{
	struct kcache *cache = container_of(work, struct kcache, tidy_work.work);

	if (kcache_is(cache, KCACHE_DEAD))
		return;
	kcache_debug_work_begin();
	kcache_reclaim_background(cache);
	kcache_adaptive_maintain(cache);
	kcache_slabs_resize(cache);
	kcache_shrinker_publish(cache);
	kcache_debug_work_end();
}

static void init_cpus(struct kcache *cache)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		struct kcache_cpu *own = per_cpu_ptr(cache->cpu, cpu);

		own->random = get_random_u64();
		spin_lock_init(&own->pool.lock);
	}
}

/* An empty cache with the default settings, which no client can reach yet. */
struct kcache *kcache_alloc(const char *name)
{
	struct kcache *cache = kzalloc(sizeof(*cache), KCACHE_GFP);
	int err;

	if (!cache)
		return ERR_PTR(-ENOMEM);
	strscpy(cache->name, name, sizeof(cache->name));
	kcache_secret_init(&cache->secret);
	cache->created = kcache_now();
	cache->run_id = get_random_u64() | 1;
	spin_lock_init(&cache->lock);
	mutex_init(&cache->compact_lock);
	mutex_init(&cache->drain_lock);
	mutex_init(&cache->stamps_lock);
	INIT_LIST_HEAD(&cache->subscribers);
	INIT_DELAYED_WORK(&cache->tidy_work, tidy);
	kcache_settings_init(cache);
	kcache_cycle_init(cache);
	kcache_lazyfree_init(cache);

	err = kcache_memory_init(cache, own_footprint());
	if (err)
		goto free_cache;
	err = -ENOMEM;
	cache->cpu = alloc_percpu_gfp(struct kcache_cpu, KCACHE_GFP_PERCPU);
	if (!cache->cpu)
		goto exit_memory;
	init_cpus(cache);
	err = kcache_slabs_init(cache);
	if (err)
		goto free_cpus;
	err = kcache_shrinker_init(cache);
	if (err)
		goto exit_slabs;
	return cache;

exit_slabs:
	kcache_slabs_exit(cache);
free_cpus:
	free_percpu(cache->cpu);
exit_memory:
	kcache_memory_exit(cache, own_footprint());
free_cache:
	kfree(cache);
	return ERR_PTR(err);
}

static void free_leftovers(struct kcache *cache)
{
	while (kcache_lazyfree_step(cache))
		;
	kcache_drain(cache);
}

/* Fail all clients from now on, and free the keys without waiting for them to leave. */
void kcache_kill(struct kcache *cache)
{
	spin_lock(&cache->lock);
	set_bit(KCACHE_DEAD, &cache->state);
	kcache_stamps_suspend(cache);
	kcache_feed_hang_up(cache);
	spin_unlock(&cache->lock);

	/* Works that start from here on do nothing, and so queue nothing. */
	flush_work(&cache->cycle.work);
	flush_delayed_work(&cache->lazyfree.work);
	cancel_delayed_work_sync(&cache->tidy_work);
	kcache_shrinker_exit(cache);

	kcache_flush(cache, NULL, KCACHE_ALL_DATABASES, true);
	free_leftovers(cache);
}

/* After kcache_kill(), once the last client has gone. */
void kcache_free(struct kcache *cache)
{
	free_leftovers(cache);
	kcache_adaptive_exit(cache);
	kcache_vector_free(cache, cache->stamps);
	kcache_slabs_exit(cache);

	hrtimer_cancel(&cache->cycle.timer);
	cancel_work_sync(&cache->cycle.work);
	cancel_delayed_work_sync(&cache->lazyfree.work);
	cancel_delayed_work_sync(&cache->tidy_work);

	free_percpu(cache->cpu);
	kcache_memory_exit(cache, own_footprint());
	kfree(cache);
}

/* Of all databases together. */
struct kcache_census kcache_census(struct kcache *cache)
{
	int idx = srcu_read_lock(&kcache_srcu);
	struct kcache_census sum = {};
	struct kcache_table *table;
	unsigned long dbs;
	unsigned int db;

	kcache_for_each_table(table, db, dbs, cache)
		kcache_table_census(table, &sum);
	srcu_read_unlock(&kcache_srcu, idx);
	return sum;
}

/* No key dies before this. It is %KCACHE_NEVER just if none has a TTL. */
u64 kcache_next_deadline(struct kcache *cache)
{
	int idx = srcu_read_lock(&kcache_srcu);
	u64 deadline = KCACHE_NEVER;
	struct kcache_table *table;
	unsigned long dbs;
	unsigned int db;

	kcache_for_each_table(table, db, dbs, cache)
		deadline = min(deadline, READ_ONCE(table->expires.earliest));
	srcu_read_unlock(&kcache_srcu, idx);
	return deadline;
}
