/* SPDX-License-Identifier: GPL-2.0 */
/* A cache: the state of each layer, and the queries that all layers make of it. */
#ifndef _KCACHE_CACHE_H
#define _KCACHE_CACHE_H

#include <linux/cdev.h>
#include <linux/device.h>
#include <linux/hash.h>
#include <linux/timekeeping.h>
#include <linux/workqueue.h>

#include "config.h"
#include "keyspace/databases.h"
#include "keyspace/gate.h"
#include "keyspace/lazyfree.h"
#include "mem/account.h"
#include "notify/notify.h"
#include "notify/sample.h"
#include "reclaim/reclaim.h"
#include "table/table.h"

/**
 * DOC: Locking
 *
 * An entry is only ever touched under the lock of its segment, so the pages of
 * slabs and buckets are freed without a grace period. RCU covers the way to that
 * lock: tables, directory nodes and segment descriptors. It also covers the
 * adaptive model and the list of subscribers. No read or write of a key waits
 * for a grace period.
 *
 * From the outside in:
 *
 *	registry_lock, gate.lock, a subscriber's read_lock, a client's sampler_lock, reclaim.model_lock
 *	  lazyfree.lock, reclaim.compact_lock, caches_lock: never nested
 *	    commits.lock
 *	    a segment's lock; two in address order, unless the second is
 *	    only tried, or is new and out of others' reach
 *	      ttl_timer.lock
 *	      the cache's lock, also inside ttl_timer.lock
 *	        leases.lock
 *	          account.lock
 *	        feed.lock
 *	        a subscriber's lock
 *	      a table's ttl_index.lock
 *	      turns_lock
 *	      a bin's lock
 *	      a pool's lock
 *	      clock_history.lock
 *	    samplers.lock
 *
 * A client can be throttled or frozen wherever it can be preempted. So whatever
 * another client may need is done in bounded steps under a spinlock, and memory on
 * its way back lies where anyone can free it. Clients only ever try the model's lock.
 */

#define KCACHE_MAINTENANCE_DELAY	(HZ / 10)
#define KCACHE_ALL_DATABASES		GENMASK(KCACHE_DATABASES - 1, 0)

/* While any of these bits is set, operations take the slow way through the access check. */
enum kcache_state {
	KCACHE_STATE_DEAD,	/* the cache has been destroyed */
	KCACHE_STATE_REPLICA,	/* only the follower may write */
	KCACHE_STATE_VOUCHED,	/* others may read only until role.fresh_until */
	KCACHE_STATE_GATED,	/* writers wait for a transaction: see keyspace/gate.c */
};

/**
 * struct kcache_cpu - What each CPU keeps, so that no operation writes a shared word
 * @counters: This CPU's share of each counter.
 * @version: The last version that this CPU handed out.
 * @clock_carry: The bytes that this CPU has inserted since it last moved the rank clock.
 * @random: The state of kcache_random().
 * @pool: The best victims that this CPU's samples have found.
 */
struct kcache_cpu {
	unsigned long counters[KCACHE_NR_COUNTERS];
	u64 version;
	size_t clock_carry;
	u64 random;
	struct kcache_pool pool;
};

/**
 * struct kcache_role - How a cache follows a server elsewhere
 * @follower: The client that copies the server's keys in, or NULL.
 * @fresh_until: The time up to which a follower has vouched for the keys.
 */
struct kcache_role {
	struct kcache_client *follower;
	u64 fresh_until;
};

/**
 * struct kcache_locks - The locks that a cache's clients have open: see dev/lock.c
 * @lock: Protects the rest, and each lock and its files. No other lock of the cache nests with it.
 * @by_name: The locks.
 * @count: How many there are.
 */
struct kcache_locks {
	spinlock_t lock; /* see above */
	struct rb_root by_name;
	unsigned int count;
};

/**
 * struct kcache_mappers - The files through which processes map a cache
 * @count: How many there are. Under the cache's lock.
 * @publish: Keeps the header's clocks going while there are any.
 */
struct kcache_mappers {
	unsigned int count;
	struct delayed_work publish;
};

/* The owner and mode with which a cache's device node appears. */
struct kcache_owner {
	kuid_t uid;
	kgid_t gid;
	umode_t mode;
};

/**
 * struct kcache - One cache. Its members are grouped by how often they are written.
 * @hash_key: The random key of the hash function.
 * @state: Bits of &enum kcache_state.
 * @sample_periods: How many accesses the samplers want.
 * @cpu: What each CPU keeps for itself.
 * @config: The settings.
 * @dbs: The table of each database.
 * @header: The first page of a mapping, which only the kernel writes.
 * @lanes: The counters of mapped reads, which any reader may write.
 * @tally_hole: What a mapping shows for a hole in the tally area.
 * @slabs: The allocator of entries and of the tables' parts.
 * @wq: The module's workqueue, for all background work.
 * @rank_ticks: How far insertions have moved the rank clock: see reclaim/rank.h.
 * @nr_observers: The leases and subscribers. Without any, a write notifies nobody.
 * @reclaim: The state of eviction, compaction, active expiry and the shrinker.
 * @spaces: The numbers of the pages in each area, and those of the blobs.
 * @idle_slabs: The slabs that hold nothing.
 * @idle_extents: For each order, an extent that holds nothing, or NULL.
 * @account: The memory that is charged to the cache.
 * @lazyfree: Values and tables that wait to be freed.
 * @commits: What orders transactions, flushes and swaps.
 * @gate: Holds off writers during a transaction with very many conditions.
 * @versions: The versions that have been handed to CPUs.
 * @lock: Protects changes to @state, @dbs and @role, and the flushed tables in @lazyfree.
 * @nr_pauses: The reasons for which mapped readers must ask the kernel. Under @lock.
 * @mappers: The files through which the cache is mapped.
 * @role: The follower.
 * @leases: The keys that are being computed.
 * @locks: The clients' named locks.
 * @feed: The subscribers.
 * @samplers: The files that sample accesses.
 * @ttl_timer: Starts the cycles of active expiry.
 * @maintenance: Does what a change in usage or settings calls for, but no client waits for.
 * @nr_clients: The open files.
 * @created: When the cache was created, by kcache_now().
 * @run_id: Tells the cache from an earlier one of the same name.
 * @name: The name of the device node.
 * @owner: Whose the device node is.
 * @cdev: The character device.
 * @dev: The device, whose references keep the cache.
 */
struct kcache {
	struct kcache_hash_key hash_key;
	unsigned long state;
	union kcache_sample_periods sample_periods;
	struct kcache_cpu __percpu *cpu;
	struct kcache_config config;
	struct kcache_databases dbs;
	struct kcache_header *header;
	struct kcache_lane *lanes;
	void *tally_hole;
	struct kcache_slabs slabs;
	struct workqueue_struct *wq;

	atomic_t rank_ticks ____cacheline_aligned;
	atomic_t nr_observers ____cacheline_aligned;
	struct kcache_reclaim reclaim ____cacheline_aligned;

	struct kcache_space spaces[KCACHE_NR_SPACES];
	struct kcache_idle_slabs idle_slabs;
	struct kcache_blob *idle_extents[KCACHE_IDLE_ORDERS];
	struct kcache_account account ____cacheline_aligned;
	struct kcache_lazyfree lazyfree;

	struct kcache_commits commits ____cacheline_aligned;
	struct kcache_gate gate;

	atomic64_t versions ____cacheline_aligned;
	spinlock_t lock; /* see above */
	unsigned int nr_pauses;
	struct kcache_mappers mappers;
	struct kcache_role role;
	struct kcache_leases leases;
	struct kcache_locks locks;
	struct kcache_feed feed;
	struct kcache_samplers samplers;
	struct kcache_ttl_timer ttl_timer;
	struct delayed_work maintenance;

	atomic_t nr_clients;
	u64 created;
	u64 run_id;
	char name[KCACHE_NAME_MAX + 1];
	struct kcache_owner owner;
	struct cdev cdev;
	struct device dev;
};

/**
 * struct kcache_client - An open file
 * @cache: The cache that was opened.
 * @writable: The file was opened for writing, so it may change keys.
 * @followed: The file is, or was, the cache's follower.
 * @subscriber: The file's subscription, if any. Set once, under the feed's lock.
 * @wait: Woken for the subscription's events.
 * @sampler_lock: Protects @sampler, and the buffer that it has collected.
 * @sampler: Set while the file samples accesses.
 */
struct kcache_client {
	struct kcache *cache;
	bool writable;
	bool followed;
	struct kcache_subscriber *subscriber;
	wait_queue_head_t wait;
	struct mutex sampler_lock; /* see above */
	struct kcache_sampler *sampler;
};

static inline bool kcache_is(const struct kcache *cache, enum kcache_state state)
{
	return READ_ONCE(cache->state) & BIT(state);
}

static inline unsigned long kcache_setting(const struct kcache *cache, enum kcache_setting_id id)
{
	return READ_ONCE(cache->config.values[id]);
}

static inline const struct kcache_policy *kcache_policy(const struct kcache *cache)
{
	return READ_ONCE(cache->config.policy);
}

/* The keys that @policy may evict. A key that a replica evicted would never come back. */
static inline enum kcache_subset kcache_victims_under(const struct kcache *cache,
						      const struct kcache_policy *policy)
{
	return kcache_is(cache, KCACHE_STATE_REPLICA) ? KCACHE_SUBSET_NONE : policy->victims;
}

static inline enum kcache_subset kcache_victims(const struct kcache *cache)
{
	return kcache_victims_under(cache, kcache_policy(cache));
}

static inline size_t kcache_limit(const struct kcache *cache)
{
	return kcache_setting(cache, KCACHE_CFG_MAXMEMORY) ?: LONG_MAX;
}

/* A cache is full for most of its life. Writers leave a little headroom, for subscribers' rings. */
static inline size_t kcache_write_limit(const struct kcache *cache)
{
	size_t limit = kcache_limit(cache);

	return limit - min_t(size_t, limit / 128, SZ_512K);
}

static inline size_t kcache_used(const struct kcache *cache)
{
	return atomic_long_read(&cache->account.used);
}

/* The memory that slabs, blobs and segments take. */
static inline size_t kcache_data_bytes(const struct kcache *cache)
{
	return max((long)kcache_used(cache) - (long)kcache_overhead(&cache->account), 0L);
}

static inline bool kcache_over_limit(const struct kcache *cache)
{
	return kcache_used(cache) > kcache_limit(cache);
}

/* Whether the cache has lately been told to evict for itself, though it is under its limit. */
static inline bool kcache_holds_size(const struct kcache *cache)
{
	return time_before(jiffies, READ_ONCE(cache->account.hold_until));
}

/* Whether keys are being evicted to free pages, so that writers should not fill the gaps. */
static inline bool kcache_is_shrinking(const struct kcache *cache)
{
	return time_before(jiffies, READ_ONCE(cache->reclaim.shrink_until));
}

static inline void kcache_maintain_soon(struct kcache *cache)
{
	if (!delayed_work_pending(&cache->maintenance))
		queue_delayed_work(cache->wq, &cache->maintenance, KCACHE_MAINTENANCE_DELAY);
}

static inline void kcache_maintain_now(struct kcache *cache)
{
	mod_delayed_work(cache->wq, &cache->maintenance, 0);
}

/*
 * Every change to a key or to the account is made within one RCU read-side section.
 * So whoever changes a rule and then calls this knows that nothing follows the old one.
 */
static inline void kcache_wait_for_writers(void)
{
	synchronize_rcu_expedited();
}

static inline struct kcache_table *kcache_table(const struct kcache *cache, unsigned int db)
{
	return rcu_dereference(cache->dbs.tables[db]);
}

/* Whether @db has not been flushed since it had @table. */
static inline bool kcache_table_is_current(const struct kcache *cache, unsigned int db,
					   const struct kcache_table *table)
{
	return rcu_access_pointer(cache->dbs.tables[db]) == table;
}

/* The next table among the databases in @dbs, which loses those that have been passed. */
static inline struct kcache_table *kcache_next_table(const struct kcache *cache, unsigned long *dbs,
						     unsigned int *db)
{
	struct kcache_table *table = NULL;

	for (; !table && *dbs; *dbs &= *dbs - 1) {
		*db = __ffs(*dbs);
		table = kcache_table(cache, *db);
	}
	return table;
}

/* Under RCU. @left is a scratch word. A result that must be right is checked against dbs.moves. */
#define kcache_for_each_table(table, db, left, cache)		\
	for ((left) = READ_ONCE((cache)->dbs.present);		\
	     ((table) = kcache_next_table(cache, &(left), &(db)));)

/* For sampling, which needs no secrecy and cannot afford get_random_u32(): a mixed counter. */
static inline u32 kcache_random(struct kcache *cache)
{
	u64 count = this_cpu_add_return(cache->cpu->random, GOLDEN_RATIO_64);

	return hash_64((count ^ count >> 31) * GOLDEN_RATIO_64 ^ count >> 17, 32);
}

/* The position of a random key. */
static inline u32 kcache_random_position(struct kcache *cache)
{
	return kcache_hash_position((u64)kcache_random(cache) << 32);
}

/* The clock of all deadlines: milliseconds since boot, suspend included. */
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

#endif /* _KCACHE_CACHE_H */
