// SPDX-License-Identifier: GPL-2.0
/* Giving memory back in bulk: for a lowered limit, for the host, or because it is idle. */

#include "cache.h"
#include "compact.h"
#include "reclaim.h"
#include "room.h"

/* Working out the slack takes as long as an eviction, so it is done only this often. */
#define SLACK_STEPS	16
/* Steps between looks at a limit that may have changed again. */
#define LIMIT_STEPS	4096

/* Free empty slabs and merged segments. Returns false if there were none. */
bool kcache_drain(struct kcache *cache)
{
	struct llist_node *retired;
	LIST_HEAD(slabs);

	if (!kcache_has_idle(cache))
		return false;

	mutex_lock(&cache->drain_lock);
	kcache_slabs_take_empty(cache, &slabs);
	retired = llist_del_all(&cache->retired);
	if (retired || !list_empty(&slabs))
		synchronize_srcu_expedited(&kcache_srcu);
	kcache_slabs_free(cache, &slabs);
	kcache_segments_free(cache, retired);
	mutex_unlock(&cache->drain_lock);
	return true;
}

static long excess(struct kcache *cache, size_t target)
{
	return kcache_used(cache) - atomic_long_read(&cache->memory.idle) - target;
}

/**
 * kcache_reclaim_to - Bring a cache's usage down
 * @cache: The cache.
 * @target: To what.
 * @may_evict: Whether live keys may go, as far as the policy allows.
 * @cause: The counter for those.
 * @steps: The most keys, slabs and segments to deal with.
 *
 * It evicts until the slack covers what is to go, and only then compacts, so as
 * not to move entries that are about to be evicted.
 *
 * Return: Whether it ran out of steps, and more would help.
 */
bool kcache_reclaim_to(struct kcache *cache, size_t target, bool may_evict,
		       enum kcache_stat_id cause, unsigned int steps)
{
	struct kcache_room room = kcache_room(cache);
	unsigned int step;
	long slack = 0;

	room.cause = cause;
	for (step = 0; step < steps && excess(cache, target) > 0; step++) {
		cond_resched();
		if (kcache_is(cache, KCACHE_DEAD))
			break;
		if (step % SLACK_STEPS == 0)
			slack = kcache_slabs_slack(cache);
		if (kcache_lazyfree_help(cache) || kcache_sweep(cache, kcache_now()) >= 0)
			continue;
		if (excess(cache, target) <= slack && kcache_compact(cache, KCACHE_COMPACT_ANY))
			continue;
		if (!(may_evict && kcache_evict(&room)) &&
		    !kcache_compact(cache, KCACHE_COMPACT_ANY))
			break;
	}
	kcache_drain(cache);
	return step == steps;
}

void kcache_reclaim_background(struct kcache *cache)
{
	while (kcache_over_limit(cache) && kcache_reclaim_to(cache, kcache_limit(cache), true,
							     KCACHE_EVICTED_LIMIT, LIMIT_STEPS))
		;
	/* While keys are going faster than they can be freed, their slabs empty unaided. */
	while (!READ_ONCE(cache->cycle.behind) && !atomic_read(&cache->lazyfree.jobs) &&
	       !kcache_over_limit(cache) && !kcache_is(cache, KCACHE_DEAD) &&
	       kcache_compact(cache, KCACHE_COMPACT_WASTEFUL))
		cond_resched();
	kcache_drain(cache);
}
