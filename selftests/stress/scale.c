// SPDX-License-Identifier: GPL-2.0
/* Costs at sizes too large for CI. It needs the runner's --count, under which time is instructions. */
#include <sched.h>

#include "stress.h"

#define SAMPLE		50000
#define FEW		500000
#define MANY		5000000
/* As long as an expiry cycle may take. */
#define LATENCY_MAX_MS	25

struct cost {
	double set, get, bytes;
};

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static struct keys timed_keys(long first, long count)
{
	return KEYS("sixteen-", count, .first = first, .size = 16, .ttl_ms = HOUR);
}

/* Writes are averaged over the second half of the way, which has a whole wave of splits. */
static struct cost grow_to(long count)
{
	const long have = counter("keys");
	struct cost cost;
	int64_t start;

	REQUIRE_EQ(count / 2 - have, store(timed_keys(have, count / 2 - have)));
	start = now_ns();
	REQUIRE_EQ(count / 2, store(timed_keys(count / 2, count / 2)));
	cost.set = 2.0 * (now_ns() - start) / count;
	start = now_ns();
	REQUIRE_EQ(SAMPLE, use(timed_keys(0, SAMPLE)));
	cost.get = (double)(now_ns() - start) / SAMPLE;
	cost.bytes = (double)counter("used_memory") / count;
	printf("# %ld keys: %.0f instructions a set, %.0f a get, %.1f bytes a key\n", count, cost.set,
	       cost.get, cost.bytes);
	return cost;
}

STRESS(time_and_memory_a_key_stay_flat)
{
	struct cost few, many;

	REQUIRE_EQ(0, configure("maxmemory", "0"));
	few = grow_to(FEW);
	many = grow_to(MANY);
	REQUIRE(many.set < 1.15 * few.set && many.get < 1.15 * few.get && many.bytes < 1.15 * few.bytes);
}

static volatile int64_t *worst_latency;

/* It has the only CPU as soon as the kernel lets it. */
static void measure_latency(void)
{
	REQUIRE_EQ(0, sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }));
	while (running()) {
		int64_t late = -now_ns() - 1000000;

		usleep(1000);
		late += now_ns();
		if (late > *worst_latency)
			*worst_latency = late;
	}
}

static void require_rescheduled(const char *job)
{
	sleep_ms(2);
	printf("# %s: at most %lld instructions without rescheduling\n", job, (long long)*worst_latency);
	REQUIRE(*worst_latency < LATENCY_MAX_MS * 1000000LL, "%s", job);
	*worst_latency = 0;
}

static void refill(void)
{
	REQUIRE_EQ(0, configure("maxmemory", "0"));
	REQUIRE_EQ(FEW, store(timed_keys(0, FEW)));
}

STRESS(long_loops_reschedule)
{
	const struct bytes longest = {
		mmap(NULL, KCACHE_VALUE_MAX, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
		KCACHE_VALUE_MAX
	};
	char page[KiB];

	/* Otherwise the kernel would reschedule by itself. */
	REQUIRE_EQ(0, write_file("/sys/kernel/debug/sched/preempt", "none"));
	worst_latency = shared_memory(sizeof(*worst_latency));
	WORKER(measure_latency());

	refill();
	require_rescheduled("filling");
	REQUIRE_EQ(0, OP(SCAN, "nothing", BUF(page, sizeof(page)), .scan.count = INT64_MAX));
	require_rescheduled("a scan that finds nothing");
	REQUIRE_EQ(0, OP(DEL_PREFIX, ""));
	require_rescheduled("a delete by prefix");

	REQUIRE_EQ(0, SET("longest", longest));
	REQUIRE_EQ(-EMSGSIZE, OP(APPEND, "longest", VALUE("x")));
	REQUIRE_EQ(0, OP(DEL, "longest"));
	require_rescheduled("the longest value");

	refill();
	REQUIRE_EQ(0, OP(FLUSH, ""));
	require_rescheduled("a flush");

	REQUIRE_EQ(0, configure("active_expire", "off"));
	REQUIRE_EQ(FEW, store(KEYS("dead", FEW, .ttl_ms = 1)));
	sleep_ms(2);
	REQUIRE_EQ(-ENOENT, OP(RANDOM, "", BUF(page, sizeof(page))));
	require_rescheduled("a random key among the dead");

	refill();
	REQUIRE_EQ(0, configure("maxmemory_policy", "allkeys-lru"));
	REQUIRE_EQ(0, configure("maxmemory", "1mb"));
	REQUIRE(PATIENTLY(counter("used_memory") <= MiB));
	require_rescheduled("a lowered limit");

	refill();
	REQUIRE_EQ(0, destroy_cache(cache.name));
	require_rescheduled("destroying the cache");
	stop_workers();
}

TEST_HARNESS_MAIN
