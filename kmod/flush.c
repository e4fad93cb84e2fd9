// SPDX-License-Identifier: GPL-2.0
/*
 * Flush: a database loses its table, and the next write makes a new one. Whoever
 * is still at work in the old table began before the flush, and comes before it.
 */

#include "feed.h"
#include "flush.h"
#include "lease.h"
#include "reclaim.h"
#include "replica.h"
#include "request.h"
#include "stamps.h"

static void unhook(struct kcache *cache, unsigned long dbs, bool lazy)
{
	struct kcache_key key = {};

	lockdep_assert_held(&cache->lock);

	kcache_stamps_suspend(cache);
	kcache_leases_void(cache, dbs, NULL, 0);
	for_each_set_bit(key.db, &dbs, KCACHE_DATABASES) {
		struct kcache_table *table = rcu_replace_pointer(cache->tables[key.db], NULL,
								 lockdep_is_held(&cache->lock));

		kcache_debug_delay();
		if (table)
			kcache_lazyfree_table(cache, table, lazy);
		kcache_feed_emit(cache, NULL, &key, KCACHE_CAUSE_FLUSH);
	}
	WRITE_ONCE(cache->databases, cache->databases & ~dbs);
	kcache_stamps_resume(cache);
}

/* Empty the databases in @dbs, for @client if any. Unless @lazy, return when the memory is free. */
int kcache_flush(struct kcache *cache, struct kcache_client *client, unsigned long dbs, bool lazy)
{
	int idx = srcu_read_lock(&kcache_srcu), err;

	spin_lock(&cache->lock);
	/* Again, under the lock that a change of role takes. */
	err = client ? kcache_gate(client, true, false) : 0;
	if (!err)
		unhook(cache, dbs, lazy);
	spin_unlock(&cache->lock);
	srcu_read_unlock(&kcache_srcu, idx);

	if (err || lazy)
		return err;
	err = kcache_lazyfree_wait(cache);
	kcache_drain(cache);
	return err;
}

int kcache_flush_op(struct kcache_request *req)
{
	u32 flags = req->op->flags;

	return kcache_flush(req->cache, req->client,
			    flags & KCACHE_F_ALL ? KCACHE_ALL_DATABASES : BIT(req->key.db),
			    kcache_frees_lazily(req->client, flags));
}
