// SPDX-License-Identifier: GPL-2.0
/*
 * The expires index: which keys have a deadline, and where the next one is due.
 *
 * It has three levels. A bucket marks its slots that have a deadline and knows
 * the earliest; a segment knows the earliest of its buckets; and a tree orders
 * the segments that have any. Each level lives in memory that the table has
 * already, so a full cache can give a TTL to every key.
 *
 * An "earliest" is only a lower bound. It falls at once, but a write that puts
 * a deadline off leaves it for the sweep to raise. Since most new deadlines are
 * later than some old one, few writes reach the tree and its lock.
 */

#include "cache.h"
#include "expires.h"

static struct kcache_segment *segment_of(const struct rb_node *node)
{
	return rb_entry(node, struct kcache_segment, expires);
}

static bool is_earlier(struct rb_node *a, const struct rb_node *b)
{
	return segment_of(a)->earliest < segment_of(b)->earliest;
}

void kcache_expires_init(struct kcache_expires *expires)
{
	expires->earliest = KCACHE_NEVER;
	spin_lock_init(&expires->lock);
	expires->segments = RB_ROOT_CACHED;
}

/* Move @seg to its place for @earliest, which for %KCACHE_NEVER is out of the index. */
void kcache_expires_requeue(struct kcache *cache, struct kcache_expires *expires,
			    struct kcache_segment *seg, u64 earliest)
{
	struct rb_node *first;
	bool was_empty;

	lockdep_assert_held(&seg->lock);

	if (earliest == seg->earliest)
		return;

	spin_lock(&expires->lock);
	was_empty = kcache_expires_empty(expires);
	if (seg->earliest != KCACHE_NEVER)
		rb_erase_cached(&seg->expires, &expires->segments);
	seg->earliest = earliest;
	if (earliest != KCACHE_NEVER)
		rb_add_cached(&seg->expires, &expires->segments, is_earlier);
	first = rb_first_cached(&expires->segments);
	WRITE_ONCE(expires->earliest, first ? segment_of(first)->earliest : KCACHE_NEVER);
	spin_unlock(&expires->lock);

	if (was_empty)
		kcache_cycle_arm(cache);
}

/* Work the segment's place out afresh from its buckets. */
void kcache_expires_refresh(struct kcache *cache, struct kcache_expires *expires,
			    struct kcache_segment *seg)
{
	u64 earliest = KCACHE_NEVER;
	unsigned int b;

	for (b = 0; seg->nr_timed && b < KCACHE_BUCKETS; b++)
		earliest = min_t(u64, earliest, seg->buckets[b].earliest);
	kcache_expires_requeue(cache, expires, seg, earliest);
}

/* A position in the segment that has been due longest. Returns false if none is due. */
bool kcache_expires_due(struct kcache_expires *expires, u64 now, u32 *position)
{
	bool due;

	spin_lock(&expires->lock);
	due = expires->earliest < now;
	if (due)
		*position = READ_ONCE(segment_of(rb_first_cached(&expires->segments))->prefix);
	spin_unlock(&expires->lock);
	return due;
}

/*
 * A position in a random segment of the index, or false if it is empty. A level of
 * the tree has twice the nodes of the last, and gets twice the chance.
 */
bool kcache_expires_random(struct kcache_expires *expires, u64 random, u32 *position)
{
	struct rb_node *node, *chosen;

	spin_lock(&expires->lock);
	chosen = expires->segments.rb_root.rb_node;
	for (node = chosen; node; random = ror64(random, 2)) {
		if (random & 1)
			chosen = node;
		node = random & 2 ? node->rb_left : node->rb_right;
	}
	if (chosen)
		*position = READ_ONCE(segment_of(chosen)->prefix);
	spin_unlock(&expires->lock);
	return chosen;
}
