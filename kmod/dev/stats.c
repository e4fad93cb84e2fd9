// SPDX-License-Identifier: GPL-2.0
/* A cache's figures, as text. */

#include "dev.h"
#include "mem/host.h"

static const char *const names[KCACHE_NR_STATS] = {
	[KCACHE_STAT_COMMANDS]		= "total_commands_processed",
	[KCACHE_STAT_HITS]		= "keyspace_hits",
	[KCACHE_STAT_MISSES]		= "keyspace_misses",
	[KCACHE_STAT_REJECTED_MAXMEMORY] = "rejected_writes_maxmemory",
	[KCACHE_STAT_REJECTED_ALL_CACHES] = "rejected_writes_all_caches",
	[KCACHE_STAT_REJECTED_HOST]	= "rejected_writes_host",
	[KCACHE_STAT_EXPIRED]		= "expired_keys",
	[KCACHE_STAT_EXPIRED_LAG]	= "expired_lag_milliseconds",
	[KCACHE_STAT_EXPIRED_LAG_MAX]	= "expired_lag_max_milliseconds",
	[KCACHE_STAT_EVICTED_WRITE]	= "evicted_keys_write",
	[KCACHE_STAT_EVICTED_LIMIT]	= "evicted_keys_limit",
	[KCACHE_STAT_EVICTED_NEIGHBOUR]	= "evicted_keys_neighbour",
	[KCACHE_STAT_EVICTED_HOST]	= "evicted_keys_host",
	[KCACHE_STAT_COMPACTED]		= "compacted_slabs",
	[KCACHE_STAT_LAZYFREED]		= "lazyfreed_objects",
	[KCACHE_STAT_LEASES_GRANTED]	= "leases_granted",
	[KCACHE_STAT_FEED_OVERFLOWS]	= "feed_overflows",
	[KCACHE_STAT_CYCLES]		= "expire_cycles",
	[KCACHE_STAT_CYCLES_CAPPED]	= "expired_time_cap_reached_count",
	[KCACHE_STAT_EVICTED]		= "evicted_keys",
	[KCACHE_STAT_REJECTED]		= "rejected_writes",
	[KCACHE_STAT_CYCLE_MS]		= "expire_cycle_cpu_milliseconds",
	[KCACHE_STAT_CYCLE_US]		= "expire_cycle_cpu_microseconds",
	[KCACHE_STAT_STALE_PERC]	= "expired_stale_perc",
	[KCACHE_STAT_KEYS]		= "keys",
	[KCACHE_STAT_EXPIRES]		= "expires",
	[KCACHE_STAT_DISPOSABLE_KEYS]	= "disposable_keys",
	[KCACHE_STAT_USED]		= "used_memory",
	[KCACHE_STAT_USED_PEAK]		= "used_memory_peak",
	[KCACHE_STAT_USED_DATASET]	= "used_memory_dataset",
	[KCACHE_STAT_USED_DISPOSABLE]	= "used_memory_disposable",
	[KCACHE_STAT_USED_RECLAIMABLE]	= "used_memory_reclaimable",
	[KCACHE_STAT_CEILING]		= "memory_ceiling",
	[KCACHE_STAT_ALL_CACHES_LIMIT]	= "all_caches_limit",
	[KCACHE_STAT_ALL_CACHES_USED]	= "all_caches_used_memory",
	[KCACHE_STAT_HOST_SPARE]	= "host_spare_memory",
	[KCACHE_STAT_PENDING_OBJECTS]	= "lazyfree_pending_objects",
	[KCACHE_STAT_PENDING_BYTES]	= "lazyfree_pending_bytes",
	[KCACHE_STAT_CLIENTS]		= "connected_clients",
	[KCACHE_STAT_LEASES]		= "leases",
	[KCACHE_STAT_WAITERS]		= "lease_waiters",
	[KCACHE_STAT_SUBSCRIBERS]	= "subscribers",
	[KCACHE_STAT_UPTIME]		= "uptime_in_seconds",
};

/* What mapped readers say that they add to a counter. */
static u64 sum_lanes(struct kcache *cache, unsigned int id)
{
	unsigned int i;
	u64 total = 0;

	for (i = 0; i <= cache->header->lane_mask; i++) {
		if (id == KCACHE_STAT_HITS || id == KCACHE_STAT_COMMANDS)
			total += READ_ONCE(cache->lanes[i].hits);
		if (id == KCACHE_STAT_MISSES || id == KCACHE_STAT_COMMANDS)
			total += READ_ONCE(cache->lanes[i].misses);
		if (id == KCACHE_STAT_COMMANDS)
			total += READ_ONCE(cache->lanes[i].peeks);
	}
	return total;
}

static u64 sum_counter(struct kcache *cache, unsigned int id)
{
	u64 total = sum_lanes(cache, id);
	int cpu;

	for_each_possible_cpu(cpu) {
		u64 share = READ_ONCE(per_cpu_ptr(cache->cpu, cpu)->counters[id]);

		total = id == KCACHE_STAT_EXPIRED_LAG_MAX ? max(total, share) : total + share;
	}
	return total;
}

static u64 stat_value(struct kcache *cache, unsigned int id)
{
	switch (id) {
	case KCACHE_STAT_EVICTED:
		return sum_counter(cache, KCACHE_STAT_EVICTED_WRITE) +
		       sum_counter(cache, KCACHE_STAT_EVICTED_LIMIT) +
		       sum_counter(cache, KCACHE_STAT_EVICTED_NEIGHBOUR) +
		       sum_counter(cache, KCACHE_STAT_EVICTED_HOST);
	case KCACHE_STAT_REJECTED:
		return sum_counter(cache, KCACHE_STAT_REJECTED_MAXMEMORY) +
		       sum_counter(cache, KCACHE_STAT_REJECTED_ALL_CACHES) +
		       sum_counter(cache, KCACHE_STAT_REJECTED_HOST);
	case KCACHE_STAT_CYCLE_MS:
		return READ_ONCE(cache->reclaim.expire.busy_ns) / NSEC_PER_MSEC;
	case KCACHE_STAT_CYCLE_US:
		return READ_ONCE(cache->reclaim.expire.busy_ns) / NSEC_PER_USEC;
	case KCACHE_STAT_STALE_PERC:
		return READ_ONCE(cache->reclaim.expire.stale_ppm) / 100;
	case KCACHE_STAT_KEYS:
		return kcache_totals(cache).keys;
	case KCACHE_STAT_EXPIRES:
		return kcache_totals(cache).timed_keys;
	case KCACHE_STAT_DISPOSABLE_KEYS:
		return kcache_totals(cache).disposable_keys;
	case KCACHE_STAT_USED:
		return kcache_used(cache);
	case KCACHE_STAT_USED_PEAK:
		return atomic_long_read(&cache->account.peak);
	case KCACHE_STAT_USED_DATASET:
		return kcache_totals(cache).bytes;
	case KCACHE_STAT_USED_DISPOSABLE:
		return kcache_totals(cache).disposable_bytes;
	case KCACHE_STAT_USED_RECLAIMABLE:
		return READ_ONCE(cache->reclaim.reclaimable_pages) * PAGE_SIZE;
	case KCACHE_STAT_CEILING:
		return kcache_shared_ceiling(cache);
	case KCACHE_STAT_ALL_CACHES_LIMIT:
		return kcache_account_total_limit();
	case KCACHE_STAT_ALL_CACHES_USED:
		return kcache_account_total_used();
	case KCACHE_STAT_HOST_SPARE:
		return max(kcache_host_spare(), 0L);
	case KCACHE_STAT_PENDING_OBJECTS:
		return atomic_long_read(&cache->lazyfree.pending_objects);
	case KCACHE_STAT_PENDING_BYTES:
		return atomic_long_read(&cache->lazyfree.pending_bytes);
	case KCACHE_STAT_CLIENTS:
		return atomic_read(&cache->nr_clients);
	case KCACHE_STAT_LEASES:
		return READ_ONCE(cache->leases.nr_holders);
	case KCACHE_STAT_WAITERS:
		return READ_ONCE(cache->leases.nr_waiters);
	case KCACHE_STAT_SUBSCRIBERS:
		return READ_ONCE(cache->feed.nr_subscribers);
	case KCACHE_STAT_UPTIME:
		return (kcache_now() - cache->created) / MSEC_PER_SEC;
	default:
		return sum_counter(cache, id);
	}
}

const char *kcache_stat_name(unsigned int id)
{
	return names[id];
}

/* The value and a newline. Returns the length, as scnprintf() does. */
int kcache_stat_format(struct kcache *cache, unsigned int id, char *buf, size_t size)
{
	u64 n = stat_value(cache, id);

	if (id == KCACHE_STAT_STALE_PERC)
		return scnprintf(buf, size, "%llu.%02llu\n", n / 100, n % 100);
	return scnprintf(buf, size, "%llu\n", n);
}

static int report_list(struct kcache *cache, char *buf, size_t size, unsigned int count,
		       const char *(*name)(unsigned int id),
		       int (*format)(struct kcache *cache, unsigned int id, char *buf, size_t size))
{
	unsigned int id;
	int len = 0;

	for (id = 0; id < count; id++) {
		ssize_t name_len = strscpy(buf + len, name(id), size - len - 1);

		if (name_len < 0)
			return name_len;
		len += name_len;
		buf[len++] = ' ';
		len += format(cache, id, buf + len, size - len);
	}
	return len;
}

static int list_databases(struct kcache *cache, char *buf, size_t size)
{
	struct kcache_table *table;
	unsigned long dbs;
	unsigned int db;
	int len = 0;

	rcu_read_lock();
	kcache_for_each_table(table, db, dbs, cache) {
		struct kcache_totals totals = {};

		kcache_table_add_totals(table, &totals);
		if (totals.keys)
			len += scnprintf(buf + len, size - len, "%u %ld %ld\n", db, totals.keys,
					 totals.timed_keys);
	}
	rcu_read_unlock();
	return len;
}

static int report_databases(struct kcache *cache, char *buf, size_t size)
{
	unsigned int moves;
	int len;

	do {
		moves = read_seqcount_begin(&cache->dbs.moves);
		len = list_databases(cache, buf, size);
	} while (read_seqcount_retry(&cache->dbs.moves, moves));
	buf[len] = '\0';
	return len;
}

static int report_slabs(struct kcache *cache, char *buf, size_t size)
{
	unsigned int class;
	int len = 0;

	for (class = 0; class < kcache_nr_classes; class++) {
		struct kcache_class_usage usage = kcache_class_usage(cache, class);
		unsigned long objects = kcache_classes[class].objects;
		long used = usage.slabs * objects - usage.free_objects;

		if (usage.slabs)
			len += scnprintf(buf + len, size - len, "%u %zu %lu %lu %ld\n",
					 kcache_classes[class].size,
					 PAGE_SIZE << kcache_classes[class].order,
					 usage.slabs, usage.slabs * objects, max(used, 0L));
	}
	return len;
}

/* Returns the length of the text, or -EINVAL for an unknown kind. */
int kcache_report_format(struct kcache *cache, u32 kind, char *buf, size_t size)
{
	*buf = '\0';
	switch (kind) {
	case KCACHE_REPORT_STATS:
		return report_list(cache, buf, size, KCACHE_NR_STATS, kcache_stat_name,
				   kcache_stat_format);
	case KCACHE_REPORT_SETTINGS:
		return report_list(cache, buf, size, KCACHE_NR_SETTINGS, kcache_setting_name,
				   kcache_setting_format);
	case KCACHE_REPORT_DATABASES:
		return report_databases(cache, buf, size);
	case KCACHE_REPORT_SLABS:
		return report_slabs(cache, buf, size);
	default:
		return -EINVAL;
	}
}
