// SPDX-License-Identifier: GPL-2.0
/*
 * The TTL index: which keys have a deadline, and where the next one is due.
 *
 * It has three levels. A bucket marks its slots that have a deadline and knows
 * the earliest; a segment knows the earliest of its buckets; and a tree orders
 * the segments that have any. Each level lives in memory that the table has
 * already, so a full cache can give a TTL to every key.
 *
 * An "earliest" is only a lower bound. It falls at once, but a write that puts
 * a deadline off leaves it for the sweep to raise. Since most new deadlines are
 * later than some old one, few writes reach the tree and its lock. For the same
 * reason a segment stays in the tree when its last deadline goes, until a sample
 * or a sweep comes upon it.
 */

#include "cache.h"

/* No key dies before this time. If it is %KCACHE_NEVER, none has a TTL. */
u64 kcache_next_deadline(struct kcache *cache)
{
	struct kcache_table *table;
	unsigned int db, moves;
	unsigned long dbs;
	u64 deadline;

	rcu_read_lock();
	do {
		moves = read_seqcount_begin(&cache->dbs.moves);
		deadline = KCACHE_NEVER;
		kcache_for_each_table(table, db, dbs, cache)
			deadline = min(deadline, READ_ONCE(table->ttl_index.earliest));
	} while (read_seqcount_retry(&cache->dbs.moves, moves));
	rcu_read_unlock();
	return deadline;
}

/* Whether the settings and the role allow active expiry. */
bool kcache_ttl_timer_is_wanted(const struct kcache *cache)
{
	return kcache_setting(cache, KCACHE_CFG_ACTIVE_EXPIRE) != KCACHE_EXPIRE_OFF &&
	       !kcache_is(cache, KCACHE_STATE_REPLICA) && !kcache_is(cache, KCACHE_STATE_DEAD);
}

u64 kcache_ttl_timer_period(const struct kcache *cache)
{
	return NSEC_PER_SEC / kcache_setting(cache, KCACHE_CFG_HZ);
}

/*
 * Start a new period, of which a cycle has taken @busy_ns already. However long that
 * was, three quarters of the period are left to others. Returns false if the timer is
 * off instead.
 */
bool kcache_ttl_timer_start(struct kcache *cache, u64 busy_ns)
{
	struct kcache_ttl_timer *timer = &cache->ttl_timer;
	u64 period;
	bool armed;

	spin_lock(&timer->lock);
	period = kcache_ttl_timer_period(cache);
	armed = kcache_ttl_timer_is_wanted(cache) && kcache_next_deadline(cache) != KCACHE_NEVER;
	timer->armed = armed;
	if (armed)
		hrtimer_start(&timer->timer, period - min(busy_ns, period / 4), HRTIMER_MODE_REL);
	spin_unlock(&timer->lock);
	return armed;
}

/* A table has got its first deadline. */
static void ttl_timer_arm(struct kcache *cache)
{
	bool armed;

	spin_lock(&cache->ttl_timer.lock);
	armed = cache->ttl_timer.armed;
	spin_unlock(&cache->ttl_timer.lock);
	if (!armed)
		kcache_ttl_timer_start(cache, 0);
}

static enum hrtimer_restart ttl_timer_fire(struct hrtimer *timer)
{
	struct kcache *cache = container_of(timer, struct kcache, ttl_timer.timer);

	queue_work(cache->wq, &cache->ttl_timer.work);
	return HRTIMER_NORESTART;
}

void kcache_ttl_timer_init(struct kcache *cache, work_func_t cycle)
{
	spin_lock_init(&cache->ttl_timer.lock);
	INIT_WORK(&cache->ttl_timer.work, cycle);
	hrtimer_setup(&cache->ttl_timer.timer, ttl_timer_fire, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
}

static struct kcache_segment *segment_of(const struct rb_node *node)
{
	return rb_entry(node, struct kcache_segment, ttl_node);
}

static bool is_earlier(struct rb_node *a, const struct rb_node *b)
{
	return segment_of(a)->earliest < segment_of(b)->earliest;
}

void kcache_ttl_index_init(struct kcache_ttl_index *index)
{
	index->earliest = KCACHE_NEVER;
	spin_lock_init(&index->lock);
	index->segments = RB_ROOT_CACHED;
}

/* Move @seg to its place for @earliest, which for %KCACHE_NEVER is out of the index. */
void kcache_ttl_index_requeue(struct kcache *cache, struct kcache_ttl_index *index,
			    struct kcache_segment *seg, u64 earliest)
{
	struct rb_node *first;
	bool was_empty;

	lockdep_assert_held(&seg->lock);

	if (earliest == seg->earliest)
		return;

	spin_lock(&index->lock);
	was_empty = kcache_ttl_index_empty(index);
	if (seg->earliest != KCACHE_NEVER)
		rb_erase_cached(&seg->ttl_node, &index->segments);
	seg->earliest = earliest;
	if (earliest != KCACHE_NEVER)
		rb_add_cached(&seg->ttl_node, &index->segments, is_earlier);
	first = rb_first_cached(&index->segments);
	WRITE_ONCE(index->earliest, first ? segment_of(first)->earliest : KCACHE_NEVER);
	spin_unlock(&index->lock);

	if (was_empty)
		ttl_timer_arm(cache);
}

/* Work the segment's place out afresh from its buckets. */
void kcache_ttl_index_refresh(struct kcache *cache, struct kcache_ttl_index *index,
			    struct kcache_segment *seg)
{
	u64 earliest = KCACHE_NEVER;
	unsigned int b;

	for (b = 0; seg->nr_timed && b < KCACHE_BUCKETS; b++)
		earliest = min_t(u64, earliest, seg->page->buckets[b].earliest);
	kcache_ttl_index_requeue(cache, index, seg, earliest);
}

/* A position in the segment that has been due longest. Returns false if none is due. */
bool kcache_ttl_index_due(struct kcache_ttl_index *index, u64 now, u32 *position)
{
	bool due;

	spin_lock(&index->lock);
	due = index->earliest < now;
	if (due)
		*position = READ_ONCE(segment_of(rb_first_cached(&index->segments))->prefix);
	spin_unlock(&index->lock);
	return due;
}

/*
 * A position in a random segment of the index, or false if it is empty. A level of
 * the tree has twice the nodes of the last, and gets twice the chance.
 */
bool kcache_ttl_index_random(struct kcache_ttl_index *index, u64 random, u32 *position)
{
	struct rb_node *node, *chosen;

	spin_lock(&index->lock);
	chosen = index->segments.rb_root.rb_node;
	for (node = chosen; node; random = ror64(random, 2)) {
		if (random & 1)
			chosen = node;
		node = random & 2 ? node->rb_left : node->rb_right;
	}
	if (chosen)
		*position = READ_ONCE(segment_of(chosen)->prefix);
	spin_unlock(&index->lock);
	return chosen;
}
