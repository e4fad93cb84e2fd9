// SPDX-License-Identifier: MIT
/* What a set costs in a full cache. */
#include <err.h>

#include "cases.h"
#include "data.h"
#include "figure.h"

static const char *const policies[] = {
	"allkeys-lru", "allkeys-adaptive", "allkeys-lfu", "allkeys-lrm", "allkeys-random",
	"volatile-lru", "volatile-adaptive", "volatile-lfu", "volatile-lrm", "volatile-random",
	"volatile-ttl",
};

static uint64_t keys, next_id;
static int64_t ttl_ms;

static bool is_volatile(const char *policy)
{
	return *policy == 'v';
}

static void get_old(uint64_t step)
{
	get_id(scatter(step, keys));
}

static void set_new(uint64_t step __attribute__((unused)))
{
	set_id(next_id++, ttl_ms);
}

/* Store the workload's keys, of which @lasting have no TTL even under a volatile policy. */
static void start_policy(const char *policy, uint64_t lasting)
{
	keys = next_id = scaled(WORKLOAD_KEYS);
	ttl_ms = is_volatile(policy) ? HOUR_MS : KCACHE_NO_TTL;
	scratch_reset();
	configure("maxmemory_policy", policy);
	fill(0, lasting, KCACHE_NO_TTL, NULL);
	fill(lasting, keys - lasting, ttl_ms, NULL);
}

/* Makes the cache full as it stands, and times sets of new keys once @warm_up of them have run. */
static double time_evicting_sets(uint64_t warm_up)
{
	uint64_t evicted, next = 0;
	double cost;

	limit_memory(counter("used_memory") + 64 * KIB);
	time_steps(set_new, &next, warm_up + 1000);
	evicted = counter("evicted_keys");
	cost = time_steps(set_new, &next, keys / 2);
	evicted = counter("evicted_keys") - evicted;
	if (!quick && evicted < keys / 2 * 95 / 100)
		errx(EXIT_ERROR, "the sets that should evict did not");
	return cost;
}

void bench_evict(void)
{
	for (int i = 0; i < 2; i++) {
		start_policy(policies[i], 0);
		figure(time_evicting_sets(keys), time_unit(), if_counting(AT_MOST(2900)),
		       "evict.%s", policies[i]);
	}
}

void bench_policies(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
		start_policy(policies[i], 0);
		figure(time_step(get_old), time_unit(), NO_TARGET, "policies.%s.get", policies[i]);
		figure(time_evicting_sets(keys), time_unit(), NO_TARGET, "policies.%s.set",
		       policies[i]);
	}
}

void bench_few_ttls(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
		if (!is_volatile(policies[i]))
			continue;
		start_policy(policies[i], scaled(WORKLOAD_KEYS) * 99 / 100);
		figure(time_evicting_sets(keys / 50), time_unit(), NO_TARGET, "few-ttls.%s.set",
		       policies[i]);
	}
}
