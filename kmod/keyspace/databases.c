// SPDX-License-Identifier: GPL-2.0
/*
 * Changing which table a database has.
 *
 * Several databases change as one by being frozen meanwhile. An operation looks, once it
 * has locked its segment, whether its table is open, and open as the database that it
 * wants; or, if there is no table, whether that is certain. If not, it waits for the commit
 * lock and looks its table up again. One that has passed that test comes before the change,
 * and whoever reads the same keys afterwards waits for its segment's lock.
 */

#include "cache.h"

void kcache_databases_init(struct kcache *cache)
{
	struct kcache_commits *commits = &cache->commits;
	unsigned int db;

	spin_lock_init(&commits->lock);
	seqcount_spinlock_init(&cache->dbs.moves, &cache->lock);
	for (db = 0; db < KCACHE_DATABASES; db++)
		commits->identity[db] = ++commits->stamp;
}

void kcache_databases_identify(struct kcache *cache, struct kcache_identities *identities)
{
	struct kcache_commits *commits = &cache->commits;

	spin_lock(&commits->lock);
	identities->swaps = commits->nr_swaps;
	memcpy(identities->identity, commits->identity, sizeof(identities->identity));
	spin_unlock(&commits->lock);
}

/* Under RCU, as is kcache_databases_thaw(). */
void kcache_databases_freeze(struct kcache *cache)
{
	struct kcache_table *table;
	unsigned long dbs;
	unsigned int db;

	lockdep_assert_held(&cache->commits.lock);

	kcache_for_each_table(table, db, dbs, cache)
		WRITE_ONCE(table->open_db, KCACHE_NO_DB);
	WRITE_ONCE(cache->dbs.frozen, true);
	/* Whoever sees a change that follows sees this. Pairs with kcache_cursor_is_blocked(). */
	smp_wmb();
	spin_lock(&cache->lock);
	kcache_readers_pause(cache);
	spin_unlock(&cache->lock);
}

static void resume_readers(struct kcache *cache)
{
	spin_lock(&cache->lock);
	kcache_readers_resume(cache);
	spin_unlock(&cache->lock);
}

void kcache_databases_thaw(struct kcache *cache)
{
	struct kcache_table *table;
	unsigned long dbs;
	unsigned int db;

	lockdep_assert_held(&cache->commits.lock);

	resume_readers(cache);
	/* Pairs with kcache_cursor_is_blocked(). */
	smp_store_release(&cache->dbs.frozen, false);
	kcache_for_each_table(table, db, dbs, cache)
		/* Likewise. */
		smp_store_release(&table->open_db, db);
}

/* Whether any of @dbs has been flushed or swapped since the stamp was @stamp. */
bool kcache_databases_changed(struct kcache *cache, unsigned long dbs, u64 stamp)
{
	unsigned int db;

	lockdep_assert_held(&cache->commits.lock);

	for_each_set_bit(db, &dbs, KCACHE_DATABASES)
		if (cache->commits.changed[db] > stamp)
			return true;
	return false;
}

/* The database that has @identity now, or -ENOENT if it has been flushed. */
int kcache_database_find(struct kcache *cache, u64 identity)
{
	int db;

	lockdep_assert_held(&cache->commits.lock);

	for (db = 0; db < KCACHE_DATABASES; db++)
		if (cache->commits.identity[db] == identity)
			return db;
	return -ENOENT;
}

/* Empty the databases in @dbs. Unless @lazy, kcache_lazyfree_wait() must follow. */
void kcache_databases_flush(struct kcache *cache, unsigned long dbs, bool lazy)
{
	struct kcache_commits *commits = &cache->commits;
	unsigned int db;

	lockdep_assert_held(&commits->lock);

	for_each_set_bit(db, &dbs, KCACHE_DATABASES) {
		commits->changed[db] = ++commits->stamp;
		commits->identity[db] = commits->stamp;
	}
	spin_lock(&cache->lock);
	kcache_flush_databases(cache, dbs, lazy);
	spin_unlock(&cache->lock);
}

/* Leave every database where it is. */
void kcache_swaps_init(struct kcache_swaps *swaps)
{
	unsigned int db;

	for (db = 0; db < KCACHE_DATABASES; db++)
		swaps->source[db] = db;
}

static void move_tables(struct kcache *cache, const struct kcache_swaps *swaps, unsigned long dbs)
{
	struct kcache_commits *commits = &cache->commits;
	struct kcache_table *tables[KCACHE_DATABASES];
	u64 identity[KCACHE_DATABASES];
	unsigned int db;

	commits->nr_swaps++;
	memcpy(identity, commits->identity, sizeof(identity));
	write_seqcount_begin(&cache->dbs.moves);
	for_each_set_bit(db, &dbs, KCACHE_DATABASES)
		tables[db] = kcache_table_detach(cache, db);
	for_each_set_bit(db, &dbs, KCACHE_DATABASES) {
		unsigned int source = swaps->source[db];

		kcache_debug_delay();
		if (tables[source])
			kcache_table_attach(cache, db, tables[source]);
		commits->identity[db] = identity[source];
		commits->changed[db] = ++commits->stamp;
	}
	write_seqcount_end(&cache->dbs.moves);
}

/*
 * Rearrange the databases. Those that get other keys lose their leases, and their
 * subscribers learn that they have to look at everything again.
 * Returns whether there were any. If so, kcache_databases_settle() must follow.
 */
bool kcache_databases_swap(struct kcache *cache, const struct kcache_swaps *swaps)
{
	unsigned long dbs = 0;
	unsigned int db;

	lockdep_assert_held(&cache->commits.lock);

	spin_lock(&cache->lock);
	/* A cache that has been destroyed would not take its tables back. */
	for (db = 0; db < KCACHE_DATABASES && !kcache_is(cache, KCACHE_STATE_DEAD); db++)
		if (swaps->source[db] != db)
			dbs |= BIT(db);
	if (dbs) {
		/* Until kcache_databases_settle(). */
		kcache_readers_pause(cache);
		/* Held throughout, so that no lease on a table outlives its move. */
		spin_lock(&cache->leases.lock);
		kcache_leases_void(cache, dbs, NULL, 0);
		move_tables(cache, swaps, dbs);
		kcache_feed_lose(cache, dbs);
		spin_unlock(&cache->leases.lock);
	}
	spin_unlock(&cache->lock);
	return dbs;
}

/*
 * End a swap. A write that came before it may still hold its segment's lock, for which
 * a reader by mapping would not wait. So such readers stay away until it is done.
 */
void kcache_databases_settle(struct kcache *cache)
{
	kcache_wait_for_writers();
	resume_readers(cache);
}
