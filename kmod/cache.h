/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_CACHE_H
#define _KCACHE_CACHE_H

#include <linux/cdev.h>
#include <linux/device.h>
#include <linux/hash.h>
#include <linux/timekeeping.h>
#include <linux/workqueue.h>

#include "cycle.h"
#include "evict.h"
#include "lazyfree.h"
#include "memory.h"
#include "pool.h"
#include "settings.h"
#include "stats.h"
#include "table.h"

/**
 * DOC: Locking
 *
 * Tables, directory nodes, segments, slabs, the adaptive model and subscribers
 * are read under kcache_srcu. SRCU rather than RCU, because memory that waits
 * for a grace period still counts against the limit, so writers and the shrinker
 * wait for one; an expedited one takes microseconds and interrupts no other CPU.
 *
 * From the outside in:
 *
 *	registry_lock, stamps_lock, a subscriber's read_lock
 *	  lazyfree.lock, compact_lock, drain_lock: never nested
 *	    kcache_srcu
 *	      the adaptive model's lock, which is only ever tried
 *	      a segment's lock; two in address order, unless the second is
 *	      only tried, or is new and out of others' reach
 *	        the cache's lock
 *	          a subscriber's lock
 *	          memory.lock
 *	        a table's expires.lock
 *	        cycle.lock
 *	        a bin's lock
 *	        a pool's lock
 *
 * Nothing allocates or touches user memory under lazyfree.lock, compact_lock,
 * drain_lock or kcache_srcu. So the shrinker may take them all, and a client
 * that stalls on a page fault holds up nobody.
 */

#define KCACHE_TIDY_DELAY	(HZ / 10)
#define KCACHE_LEASE_BITS	8
#define KCACHE_ALL_DATABASES	GENMASK(KCACHE_DATABASES - 1, 0)

/* What makes an operation look twice before it runs. */
enum kcache_state {
	KCACHE_DEAD,
	KCACHE_REPLICA,
	KCACHE_VOUCHED,		/* reads need the follower's word */
};

/**
 * struct kcache_cpu - What each CPU keeps, so that no operation writes a shared word
 * @counters: Its share of the counters.
 * @version: The last version that it handed out.
 * @clock_carry: Its insertions since it last moved the ranks' clock.
 * @random: The state of its random numbers.
 * @pool: Its candidates for eviction.
 */
struct kcache_cpu {
	unsigned long counters[KCACHE_NR_COUNTERS];
	u64 version;
	size_t clock_carry;
	u64 random;
	struct kcache_pool pool;
};

/* Whose a cache's node is when it appears. */
struct kcache_owner {
	kuid_t uid;
	kgid_t gid;
	umode_t mode;
};

struct kcache {
	/* Read by every operation, and seldom written. */
	struct kcache_secret secret;
	unsigned long state;			/* enum kcache_state bits, under @lock */
	struct kcache_cpu __percpu *cpu;
	struct kcache_model __rcu *model;	/* replaced by the tidy work alone */
	struct kcache_vector *stamps;		/* set once, under @stamps_lock */
	u64 fresh_until;			/* under @lock */
	unsigned long databases;		/* which of @tables exist, under @lock */
	struct kcache_table __rcu *tables[KCACHE_DATABASES];	/* under @lock */
	unsigned long settings[KCACHE_NR_SETTINGS];
	struct kcache_slabs slabs;

	/* Read by every use of a key; written about 1,024 times a turnover. */
	atomic_t ticks ____cacheline_aligned;

	/* Read by every write: leases, subscribers and the mapping of stamps. */
	atomic_t observers ____cacheline_aligned;

	/* Written when pages come and go. */
	struct kcache_memory memory ____cacheline_aligned;
	struct llist_head retired;		/* segments that were merged away */
	struct kcache_lazyfree lazyfree;

	atomic64_t versions ____cacheline_aligned;
	spinlock_t lock;			/* what says so, and the next group */
	struct kcache_client *follower;
	struct list_head subscribers;
	unsigned int nr_subscribers;
	size_t ring_bytes;
	unsigned int nr_leases;
	struct hlist_head leases[1 << KCACHE_LEASE_BITS];

	atomic_t nr_waiters;
	atomic_t nr_clients;
	struct mutex compact_lock;		/* one compaction at a time */
	struct mutex drain_lock;		/* held while idle memory is freed */
	struct mutex stamps_lock;		/* creating @stamps */
	struct kcache_cycle cycle;
	struct delayed_work tidy_work;
	bool wants_model;			/* an adaptive policy has had to evict */
	long reclaimable_pages;			/* as added to MemAvailable by the tidy work */
	struct shrinker *shrinker;
	struct notifier_block oom_notifier;
	u64 created;
	u64 run_id;

	char name[KCACHE_NAME_MAX + 1];
	struct kcache_owner owner;
	struct cdev cdev;
	struct device dev;			/* its references are the cache's */
};

/**
 * struct kcache_client - An open file
 * @cache: Its cache.
 * @writable: It may change keys.
 * @followed: It is, or was, the cache's follower.
 * @subscriber: Its subscription, if any. Set once, under the cache's lock.
 * @wait: Woken for the subscription's events.
 */
struct kcache_client {
	struct kcache *cache;
	bool writable;
	bool followed;
	struct kcache_subscriber *subscriber;
	wait_queue_head_t wait;
};

extern struct workqueue_struct *kcache_wq;

struct kcache *kcache_alloc(const char *name);
void kcache_kill(struct kcache *cache);
void kcache_free(struct kcache *cache);

static inline bool kcache_is(const struct kcache *cache, enum kcache_state state)
{
	return READ_ONCE(cache->state) & BIT(state);
}

static inline unsigned long kcache_setting(const struct kcache *cache, enum kcache_setting_id id)
{
	return READ_ONCE(cache->settings[id]);
}

static inline const struct kcache_policy *kcache_policy(const struct kcache *cache)
{
	return &kcache_policies[kcache_setting(cache, KCACHE_MAXMEMORY_POLICY)];
}

/* A key that a replica evicted would read as absent, and nothing would bring it back. */
static inline enum kcache_victims kcache_victims(const struct kcache *cache)
{
	return kcache_is(cache, KCACHE_REPLICA) ? KCACHE_VICTIMS_NONE :
						  kcache_policy(cache)->victims;
}

static inline size_t kcache_limit(const struct kcache *cache)
{
	return kcache_setting(cache, KCACHE_MAXMEMORY) ?: LONG_MAX;
}

/*
 * A cache that evicts is always full, and a read-only client may evict nothing.
 * So writers leave a little headroom, for its subscription and the stamps.
 */
static inline size_t kcache_write_limit(const struct kcache *cache)
{
	size_t limit = kcache_limit(cache);

	if (kcache_victims(cache) == KCACHE_VICTIMS_NONE)
		return limit;
	return limit - min_t(size_t, limit / 128, SZ_512K);
}

static inline size_t kcache_used(const struct kcache *cache)
{
	return atomic_long_read(&cache->memory.used);
}

/* What slabs, blobs and segments take. */
static inline size_t kcache_data_bytes(const struct kcache *cache)
{
	return max((long)kcache_used(cache) - atomic_long_read(&cache->memory.overhead), 0L);
}

static inline bool kcache_over_limit(const struct kcache *cache)
{
	return kcache_used(cache) > kcache_limit(cache);
}

/* Pairs with kcache_idle_freed(): once nothing is idle, it has been uncharged. */
static inline bool kcache_has_idle(const struct kcache *cache)
{
	return atomic_long_read_acquire(&cache->memory.idle);
}

/* Call once idle memory has been uncharged. Pairs with kcache_has_idle(). */
static inline void kcache_idle_freed(struct kcache *cache, size_t bytes)
{
	atomic_long_sub_return_release(bytes, &cache->memory.idle);
}

static inline void kcache_tidy_soon(struct kcache *cache)
{
	if (!delayed_work_pending(&cache->tidy_work))
		queue_delayed_work(kcache_wq, &cache->tidy_work, KCACHE_TIDY_DELAY);
}

static inline void kcache_tidy_now(struct kcache *cache)
{
	mod_delayed_work(kcache_wq, &cache->tidy_work, 0);
}

static inline struct kcache_table *kcache_table(const struct kcache *cache, unsigned int db)
{
	return srcu_dereference(cache->tables[db], &kcache_srcu);
}

/* Whether @db has not been flushed since it had @table. */
static inline bool kcache_table_is_current(const struct kcache *cache, unsigned int db,
					   const struct kcache_table *table)
{
	return rcu_access_pointer(cache->tables[db]) == table;
}

/* The next table among the databases in @dbs, which loses those that have been passed. */
static __always_inline struct kcache_table *kcache_next_table(const struct kcache *cache,
							      unsigned long *dbs, unsigned int *db)
{
	struct kcache_table *table = NULL;

	for (; !table && *dbs; *dbs &= *dbs - 1) {
		*db = __ffs(*dbs);
		table = kcache_table(cache, *db);
	}
	return table;
}

/* Under kcache_srcu. @dbs is a scratch word. */
#define kcache_for_each_table(table, db, dbs, cache) \
	for ((dbs) = READ_ONCE((cache)->databases);  \
	     ((table) = kcache_next_table(cache, &(dbs), &(db)));)

static inline u64 kcache_hash(const struct kcache *cache, const u8 *key, size_t len)
{
	return kcache_siphash(key, len, &cache->secret);
}

/* For sampling, which needs no secrecy and cannot afford get_random_u32(): a mixed counter. */
static inline u32 kcache_random(struct kcache *cache)
{
	u64 count = this_cpu_add_return(cache->cpu->random, GOLDEN_RATIO_64);

	return hash_64((count ^ count >> 31) * GOLDEN_RATIO_64 ^ count >> 17, 32);
}

static inline u64 kcache_now(void)
{
	return ktime_get_boottime_ns() / NSEC_PER_MSEC;
}

#define kcache_count(cache, counter)	this_cpu_inc((cache)->cpu->counters[counter])

/* Each CPU draws versions in runs of this many. */
#define KCACHE_VERSION_RUN	1024

/* Never 0. An entry keeps 54 bits, which last 57 years at ten million writes a second. */
static inline u64 kcache_new_version(struct kcache *cache)
{
	struct kcache_cpu *cpu = get_cpu_ptr(cache->cpu);
	u64 version;

	if (unlikely(cpu->version % KCACHE_VERSION_RUN == 0))
		cpu->version = atomic64_fetch_add(KCACHE_VERSION_RUN, &cache->versions);
	version = ++cpu->version;
	put_cpu_ptr(cache->cpu);
	return version;
}

struct kcache_census kcache_census(struct kcache *cache);
u64 kcache_next_deadline(struct kcache *cache);

#endif /* _KCACHE_CACHE_H */
