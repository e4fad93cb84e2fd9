/* SPDX-License-Identifier: GPL-2.0 */
/* Workers that keep a cache's table, slabs and settings moving under a test's own clients. */
#ifndef STRESS_UPHEAVAL_H
#define STRESS_UPHEAVAL_H

#include "stress.h"

/* Which keys of database 0 the upheaval may take away. */
enum losses {
	LOSE_NONE,
	LOSE_KEYS_WITH_TTL,
	LOSE_ANY,
};

static inline const char *random_policy(enum losses losses)
{
	if (losses == LOSE_NONE || one_in(8))
		return "noeviction";
	if (losses == LOSE_KEYS_WITH_TTL || one_in(2))
		return ONE_WORD_OF("volatile-lru", "volatile-lfu", "volatile-lrm", "volatile-ttl",
				   "volatile-random", "volatile-adaptive");
	return ONE_WORD_OF("allkeys-lru", "allkeys-lfu", "allkeys-lrm", "allkeys-random",
			   "allkeys-adaptive");
}

/* One of the settings that no reply may depend on. */
static inline void change_tuning(void)
{
	const char *name, *value;

	switch (below(6)) {
	case 0:
		name = "hz";
		value = ONE_WORD_OF("1", "10", "100", "500");
		break;
	case 1:
		name = "maxmemory_samples";
		value = ONE_WORD_OF("1", "5", "16", "64");
		break;
	case 2:
		name = "active_expire";
		value = ONE_WORD_OF("sweep", "sweep", "sample", "off");
		break;
	case 3:
		name = ONE_WORD_OF("lfu_log_factor", "lfu_decay_time");
		value = ONE_WORD_OF("0", "1", "10", "2147483647");
		break;
	case 4:
		name = "lazyfree_threshold";
		value = ONE_WORD_OF("0", "8kb", "64kb");
		break;
	default:
		name = ONE_WORD_OF("lazyfree_lazy_expire", "lazyfree_lazy_eviction",
				   "lazyfree_lazy_server_del", "replica_lazy_flush");
		value = ONE_WORD_OF("yes", "no");
	}
	REQUIRE_EQ(0, configure(name, value));
}

/* Splits the table, leaves slabs sparse so that they are compacted, and merges the table again. */
static inline void churn(void)
{
	while (running()) {
		struct keys keys = KEYS("ballast", between(400, ONE_OF(800, 2500)), .db = one_in(6),
					.size = ONE_OF(0, 20, 100, 180, 600),
					.ttl_ms = ONE_OF(5, 300, HOUR, HOUR));

		store(keys);
		for (long i = 0; i < keys.count && running(); i += 16)
			for_keys(cache.fd, KCACHE_OP_DEL, KEYS("ballast", 14, .first = i, .db = keys.db));
		if (!one_in(3))
			REQUIRE_EQ(0, OP(DEL_PREFIX, "ballast", .db = keys.db));
	}
}

/* Memory stays under the limit, and while it is still over a lowered one it only falls. */
static inline void watch_limit(int64_t limit)
{
	int64_t before = counter("used_memory");

	for (int i = 0; i < 8; i++) {
		int64_t used;

		sleep_ms(3);
		used = counter("used_memory");
		REQUIRE(used <= limit || used <= before, "%lld after %lld with a limit of %lld",
			(long long)used, (long long)before, (long long)limit);
		before = used;
	}
}

/* The limit moves about a little above @floor bytes. */
static inline void change_settings(enum losses losses, int64_t floor)
{
	while (running()) {
		int64_t limit = floor + ONE_OF(50 * KiB, 50 * KiB, 200 * KiB, MiB, 4 * MiB);

		change_tuning();
		REQUIRE_EQ(0, configure("maxmemory_policy", random_policy(losses)));
		REQUIRE_EQ(0, configure_number("maxmemory", limit));
		watch_limit(limit);
		if (one_in(8))
			REQUIRE_EQ(0, OP(FLUSH, "", .db = losses == LOSE_ANY ? below(2) : 1,
					 .flags = ONE_OF(0, KCACHE_F_ASYNC)));
		if (losses == LOSE_ANY && one_in(32))
			REQUIRE_EQ(0, OP(FLUSH, "", .flags = KCACHE_F_ALL | ONE_OF(0, KCACHE_F_ASYNC)));
		if (one_in(32))
			REQUIRE_EQ(0, write_file("/proc/sys/vm/drop_caches", "2"));
	}
}

static inline void start_upheaval(enum losses losses, int64_t floor)
{
	/* Keeps drop_caches out of the kernel's log. */
	REQUIRE_EQ(0, write_file("/proc/sys/vm/drop_caches", "4"));
	set_debug_delay("20");
	WORKER(churn());
	WORKER(change_settings(losses, floor));
}

/* Whether it has done all that it is there for. */
static inline bool upheaval_was_felt(enum losses losses)
{
	return counter("compacted_slabs") && counter("expired_keys") &&
	       (losses == LOSE_NONE || counter("evicted_keys"));
}

static inline bool is_refusal(int result)
{
	return result == -ENOSPC || result == -EFBIG;
}

#endif
