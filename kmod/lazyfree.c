// SPDX-License-Identifier: GPL-2.0
/*
 * Freeing large values and flushed tables, in the background or in the caller.
 *
 * Either way the memory stays charged until it is free, so maxmemory bounds the
 * backlog; and a writer that needs it can see that it is coming, and help.
 */

#include <linux/sched/signal.h>
#include <linux/wait_bit.h>

#include "cache.h"
#include "lazyfree.h"
#include "trace.h"

/* With this many jobs waiting, clients free their own values. */
#define BACKLOG_MAX	1024
/* In jiffies. At once, the worker would take the CPU from the client that it is there to spare. */
#define WORKER_DELAY	2

static void kick(struct kcache_lazyfree *lazyfree)
{
	queue_delayed_work(kcache_wq, &lazyfree->work, WORKER_DELAY);
}

static void add_pending(struct kcache *cache, long objects, long bytes)
{
	atomic_long_add(objects, &cache->lazyfree.pending_objects);
	atomic_long_add(bytes, &cache->lazyfree.pending_bytes);
}

static void end_pending(struct kcache *cache, long objects, long bytes)
{
	this_cpu_add(cache->cpu->counters[KCACHE_LAZYFREED], objects);
	add_pending(cache, -objects, -bytes);
	if (objects)
		trace_kcache_lazyfree(cache->name, objects, bytes);
}

/*
 * Drop a reference. If it was the last, the blob goes to the background or else
 * to @garbage, for kcache_garbage_free() once the caller can sleep. Only a caller
 * that holds a spinlock may ask for @lazy.
 */
void kcache_blob_drop(struct kcache *cache, struct kcache_blob *blob, bool lazy,
		      struct llist_node **garbage)
{
	struct kcache_lazyfree *lazyfree = &cache->lazyfree;

	if (!refcount_dec_and_test(&blob->refs))
		return;
	if (lazy && atomic_read(&lazyfree->jobs) < BACKLOG_MAX) {
		/* A real-time writer would spin on a job that it could not find. */
		preempt_disable_nested();
		atomic_inc(&lazyfree->jobs);
		add_pending(cache, 1, blob->footprint);
		llist_add(&blob->dead, &lazyfree->blobs);
		preempt_enable_nested();
		kick(lazyfree);
	} else {
		atomic_inc(&lazyfree->in_callers);
		blob->dead.next = *garbage;
		*garbage = &blob->dead;
	}
}

void kcache_garbage_free(struct kcache *cache, struct llist_node *garbage)
{
	struct kcache_blob *blob, *next;

	llist_for_each_entry_safe(blob, next, garbage, dead) {
		kcache_blob_free(cache, blob);
		/* Its full barrier is the one that wake_up_var() asks for. */
		if (atomic_dec_and_test(&cache->lazyfree.in_callers))
			wake_up_var(&cache->lazyfree.in_callers);
	}
}

/* Drop a reference to @blob, which may be NULL, where sleeping is allowed. */
void kcache_blob_put(struct kcache *cache, struct kcache_blob *blob)
{
	struct llist_node *garbage = NULL;

	if (!blob)
		return;
	kcache_blob_drop(cache, blob, false, &garbage);
	kcache_garbage_free(cache, garbage);
}

/* Queue a table that has just been unhooked. Unless @lazy, kcache_lazyfree_wait() must follow. */
void kcache_lazyfree_table(struct kcache *cache, struct kcache_table *table, bool lazy)
{
	struct kcache_lazyfree *lazyfree = &cache->lazyfree;

	lockdep_assert_held(&cache->lock);

	atomic_inc(&lazyfree->jobs);
	list_add_tail(&table->flushed, &lazyfree->tables);
	WRITE_ONCE(lazyfree->tables_queued, lazyfree->tables_queued + 1);
	if (lazy) {
		kcache_table_census(table, &table->pending);
		add_pending(cache, table->pending.keys, table->pending.bytes);
		kick(lazyfree);
	}
}

static void free_blob(struct kcache *cache, struct kcache_blob *blob)
{
	size_t footprint = blob->footprint;

	kcache_blob_free(cache, blob);
	end_pending(cache, 1, footprint);
}

/*
 * Take an extent of at most @order from a queued blob, charge and all, for as
 * many of @len bytes as it holds. A new one would have to be zeroed, which takes
 * as long as filling it. Returns NULL if there is none to hand.
 */
struct kcache_blob *kcache_lazyfree_reuse(struct kcache *cache, unsigned int order, size_t len)
{
	struct kcache_lazyfree *lazyfree = &cache->lazyfree;
	struct kcache_blob *blob, *rest;
	struct llist_node *node;

	if (llist_empty(&lazyfree->blobs) || kcache_over_limit(cache) ||
	    !mutex_trylock(&lazyfree->lock))
		return NULL;
	node = llist_del_first(&lazyfree->blobs);
	blob = node ? llist_entry(node, struct kcache_blob, dead) : NULL;
	if (blob && blob->order > order) {
		llist_add(node, &lazyfree->blobs);
		blob = NULL;
	} else if (blob) {
		rest = kcache_blob_split(blob, len);
		end_pending(cache, !rest, blob->footprint);
		if (rest)
			llist_add(&rest->dead, &lazyfree->blobs);
		else
			atomic_dec(&lazyfree->jobs);
		/* The worker would free what this very write is about to ask for. */
		if (rest && atomic_read(&lazyfree->jobs) == 1 && rest->footprint <= 2 * len)
			mod_delayed_work(kcache_wq, &lazyfree->work, WORKER_DELAY);
	}
	mutex_unlock(&lazyfree->lock);
	return blob;
}

/* Free the next segment of a flushed table. Returns whether that was the last. */
static bool free_segment(struct kcache *cache, struct kcache_table *table)
{
	struct kcache_segment *seg;
	long keys, bytes = 0;
	unsigned int slot;
	int idx;

	/* Writers too may still be at work in it. After this it is ours alone. */
	if (!table->position)
		synchronize_srcu_expedited(&kcache_srcu);
	idx = srcu_read_lock(&kcache_srcu);
	seg = kcache_table_segment(table, table->position);
	srcu_read_unlock(&kcache_srcu, idx);

	kcache_for_each_slot(slot, seg) {
		struct kcache_entry *entry = kcache_segment_entry(seg, slot);

		bytes += kcache_entry_footprint(entry);
		kcache_blob_put(cache, kcache_entry_blob(entry));
		kcache_slot_free(cache, entry, kcache_class_of(entry->shape));
	}
	table->position = kcache_segment_end(seg);

	/* The census was taken while those writers could still change it. */
	keys = table->position ? min_t(long, seg->count, table->pending.keys) : table->pending.keys;
	bytes = table->position ? min(bytes, table->pending.bytes) : table->pending.bytes;
	table->pending.keys -= keys;
	table->pending.bytes -= bytes;
	kcache_pages_free(cache, seg, 0);
	end_pending(cache, keys, bytes);
	return !table->position;
}

/* Returns whether a job was finished. */
static bool step_table(struct kcache *cache)
{
	struct kcache_lazyfree *lazyfree = &cache->lazyfree;
	struct kcache_table *table;

	spin_lock(&cache->lock);
	table = list_first_entry_or_null(&lazyfree->tables, struct kcache_table, flushed);
	spin_unlock(&cache->lock);
	if (!table || !free_segment(cache, table))
		return false;

	spin_lock(&cache->lock);
	list_del(&table->flushed);
	spin_unlock(&cache->lock);
	kcache_table_free(cache, table);
	WRITE_ONCE(lazyfree->tables_freed, lazyfree->tables_freed + 1);
	return true;
}

static void step(struct kcache *cache)
{
	struct kcache_lazyfree *lazyfree = &cache->lazyfree;
	struct llist_node *node;

	lockdep_assert_held(&lazyfree->lock);

	node = llist_del_first(&lazyfree->blobs);
	if (node)
		free_blob(cache, llist_entry(node, struct kcache_blob, dead));
	/* Pairs with kcache_lazyfree_busy(). */
	if (node || step_table(cache))
		atomic_dec_return_release(&lazyfree->jobs);
}

/* Free one blob or one segment. Returns false if no job is left. */
bool kcache_lazyfree_step(struct kcache *cache)
{
	if (!atomic_read(&cache->lazyfree.jobs))
		return false;
	mutex_lock(&cache->lazyfree.lock);
	step(cache);
	mutex_unlock(&cache->lazyfree.lock);
	cond_resched();
	return true;
}

/*
 * For one who needs memory: take a step, or wait a little for those who are
 * freeing. Returns false if no memory is on its way back, or the caller is dying.
 */
bool kcache_lazyfree_help(struct kcache *cache)
{
	struct kcache_lazyfree *lazyfree = &cache->lazyfree;

	if (!kcache_lazyfree_busy(lazyfree) || mutex_lock_killable(&lazyfree->lock))
		return false;
	step(cache);
	mutex_unlock(&lazyfree->lock);
	if (!atomic_read(&lazyfree->jobs))
		wait_var_event_timeout(&lazyfree->in_callers, !atomic_read(&lazyfree->in_callers),
				       1);
	return true;
}

/* Free the tables that have been queued so far. A caller that is killed leaves the rest. */
int kcache_lazyfree_wait(struct kcache *cache)
{
	struct kcache_lazyfree *lazyfree = &cache->lazyfree;
	unsigned long queued = READ_ONCE(lazyfree->tables_queued);

	while (READ_ONCE(lazyfree->tables_freed) < queued) {
		if (fatal_signal_pending(current)) {
			kick(lazyfree);
			return -EINTR;
		}
		kcache_lazyfree_step(cache);
	}
	return 0;
}

static void lazyfree_work(struct work_struct *work)
{
	struct kcache *cache = container_of(work, struct kcache, lazyfree.work.work);

	while (!kcache_is(cache, KCACHE_DEAD) && kcache_lazyfree_step(cache))
		;
}

void kcache_lazyfree_init(struct kcache *cache)
{
	INIT_LIST_HEAD(&cache->lazyfree.tables);
	mutex_init(&cache->lazyfree.lock);
	INIT_DELAYED_WORK(&cache->lazyfree.work, lazyfree_work);
}
