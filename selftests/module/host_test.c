// SPDX-License-Identifier: GPL-2.0
/* A cache and the host's memory: what it admits to, what it may take and what it gives back. */
#include "tight_host.h"

FIXTURE(host) {
	int64_t ram;
};

FIXTURE_SETUP(host)
{
	self->ram = meminfo("MemTotal:");
	if (!in_guest())
		SKIP(return, "only a guest's memory may be used up");
	cache_setup(_metadata);
}

FIXTURE_TEARDOWN(host)
{
	EXPECT_EQ(0, oom_kills());
	cache_teardown(_metadata);
}

/* Touch @bytes in a process, which then runs @then, if any. Returns its exit status. */
static int occupy(int64_t bytes, int (*then)(void))
{
	return join(SPAWN(take_memory(bytes); _exit(then ? then() : 0)));
}

TEST_F(host, a_process_gets_the_memory_of_an_evicting_cache)
{
	static const size_t sizes[] = { 1000, 100000 };

	ASSERT_EQ(0, limit("0", "allkeys-lru"));
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct keys keys = worth("k", self->ram * 40 / 100, sizes[i], 0);
		int64_t available, evicted = counter("evicted_keys");

		ASSERT_EQ(0, OP(FLUSH, ""));
		available = meminfo("MemAvailable:");
		ASSERT_EQ(keys.count, store(keys));
		ASSERT_EQ(0, occupy(available - self->ram / 10, NULL));
		EXPECT_LT(keys.count / 2, counter("evicted_keys") - evicted);
		EXPECT_TRUE(EVENTUALLY(intact(keys) == counter("keys")));
	}
	EXPECT_EQ(counter("evicted_keys"), counter("evicted_keys_host"));
}

TEST_F(host, pressure_takes_only_what_the_policy_allows)
{
	const int64_t share = self->ram / 8, available = meminfo("MemAvailable:");
	struct keys immortal = worth("i", share, 3000, 0), mortal = worth("m", share, 3000, HOUR);
	struct keys dead = worth("d", share, 3000, 1);

	ASSERT_EQ(0, configure("active_expire", "off"));
	ASSERT_EQ(0, limit("0", "noeviction"));
	ASSERT_EQ(3 * dead.count, store(immortal) + store(mortal) + store(dead));
	ASSERT_EQ(0, occupy(available - 2 * share - share / 2, NULL));
	EXPECT_LT(0, counter("expired_keys"));
	EXPECT_EQ(0, counter("evicted_keys"));
	ASSERT_EQ(0, configure("maxmemory_policy", "volatile-lru"));
	ASSERT_EQ(0, occupy(available - share - share / 2, NULL));
	EXPECT_LT(0, counter("evicted_keys_host"));
	EXPECT_EQ(immortal.count, intact(immortal));
}

TEST_F(host, drop_caches_evicts_nothing)
{
	struct keys keys = worth("k", 20 * MiB, 1000, HOUR);

	ASSERT_EQ(0, limit("0", "allkeys-lru"));
	ASSERT_EQ(keys.count, store(keys));
	for (int i = 0; i < 3; i++) {
		ASSERT_EQ(0, write_file("/proc/sys/vm/drop_caches", "3"));
	}
	EXPECT_EQ(keys.count, intact(keys));
}

TEST_F(host, meminfo_shows_what_is_used_and_what_could_be_had_back)
{
	struct keys immortal = worth("i", 40 * MiB, 3000, 0), mortal = worth("m", 60 * MiB, 9000, HOUR);
	static const struct {
		const char *policy;
		int64_t bytes;
	} cases[] = { { "allkeys-lru", 100 * MiB }, { "noeviction", 0 }, { "volatile-lru", 60 * MiB } };
	const int64_t unused = meminfo("MemFree:"), reclaimable = meminfo("KReclaimable:");
	const int64_t margin = 12 * MiB;

	ASSERT_EQ(0, configure("maxmemory", "0"));
	ASSERT_EQ(immortal.count + mortal.count, store(immortal) + store(mortal));
	EXPECT_GT(counter("used_memory") + margin, unused - meminfo("MemFree:"));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ASSERT_EQ(0, configure("maxmemory_policy", cases[i].policy));
		EXPECT_TRUE(EVENTUALLY(llabs(counter("used_memory_reclaimable") - cases[i].bytes) <
				       margin))
			TH_LOG("%s: %jd", cases[i].policy, counter("used_memory_reclaimable"));
		EXPECT_TRUE(EVENTUALLY(llabs(meminfo("KReclaimable:") - reclaimable - cases[i].bytes) <
				       margin));
	}
	EXPECT_LT(meminfo("MemFree:") + 20 * MiB, meminfo("MemAvailable:"));
	ASSERT_EQ(0, destroy_cache(cache.name));
	EXPECT_TRUE(EVENTUALLY(llabs(meminfo("KReclaimable:") - reclaimable) < margin));
}

TEST_F(host, all_caches_together_stay_under_half_of_ram)
{
	struct keys mine = worth("k", self->ram * 3 / 10, 100000, 0);
	int other;

	ASSERT_EQ(0, limit("0", "allkeys-lru"));
	ASSERT_EQ(mine.count, store(mine));
	ASSERT_EQ(0, CREATE("other", .maxmemory = "0", .policy = "allkeys-lru"));
	other = open_cache("other", O_RDWR);
	EXPECT_EQ(mine.count, for_keys(other, KCACHE_OP_SET, mine));
	EXPECT_GE(self->ram / 2, counter("used_memory") + counter_of("other", "used_memory"));
	EXPECT_GT(self->ram / 50, llabs(counter("used_memory") - counter_of("other", "used_memory")));
	/* A destroyed cache holds nothing, although a descriptor of it is open. */
	EXPECT_EQ(0, destroy_cache("other"));
	mine = worth("k", self->ram * 45 / 100, 100000, 0);
	EXPECT_TRUE(EVENTUALLY(store(mine) == counter("keys")));
}

static int write_until_refused(void)
{
	fill(KEYS("k", 0, .size = 100000));
	return -reply.result;
}

TEST_F(host, a_writer_is_refused_before_anything_is_killed)
{
	ASSERT_EQ(0, configure("maxmemory", "0"));
	EXPECT_EQ(ENOMEM, occupy(meminfo("MemAvailable:") - self->ram / 4, write_until_refused));
	EXPECT_LT(100, counter("keys"));
	EXPECT_EQ(counter("keys"), intact(KEYS("k", counter("keys"), .size = 100000)));
}

#define MIN_FREE	"/proc/sys/vm/min_free_kbytes"

static int free_mib_once_refused(void)
{
	return write_until_refused() == ENOMEM ? (int)(free_memory() / MiB) : 0;
}

/* The high watermark is 1.5 times the minimum, and a boost adds up to 1.5 times that to each. */
TEST_F(host, kept_keys_leave_room_for_a_boost_of_the_watermarks)
{
	char *usual = strdupa(read_file(MIN_FREE));

	ASSERT_EQ(0, configure("maxmemory", "0"));
	ASSERT_EQ(0, write_file(MIN_FREE, "24576"));
	EXPECT_LE(24 + 24 * 9 / 4, occupy(meminfo("MemAvailable:") - self->ram / 4, free_mib_once_refused));
	EXPECT_EQ(0, write_file(MIN_FREE, usual));
	EXPECT_LT(100, counter("keys"));
}

TEST_HARNESS_MAIN
