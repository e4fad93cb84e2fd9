// SPDX-License-Identifier: GPL-2.0
/* Local copies: they save system calls, and nothing else about a read changes. */
#include <sched.h>

#include "handle.h"

CACHE_FIXTURE(local);

#define LOCAL(...)	OPEN(.local_bytes = MiB, __VA_ARGS__)

/* Whether reads of the key give @value, and mostly without the kernel. */
static bool copied(struct kcache *handle, const char *key, const char *value)
{
	int64_t hits = counter("keyspace_hits");

	for (int i = 0; i < 40; i++)
		if (strcmp(value, text_of(handle, key)))
			return false;
	return counter("keyspace_hits") - hits < 20;
}

/* Whether each of several reads gives @text, for any one may be sampled and go to the kernel. */
static bool reads(struct kcache *handle, const char *key, const char *text)
{
	for (int i = 0; i < 3; i++)
		if (strcmp(text, text_of(handle, key)))
			return false;
	return true;
}

TEST_F(local, a_sample_of_hits_reaches_the_kernel)
{
	struct kcache *handle = LOCAL(.flags = KCACHE_OPEN_READ_ONLY);
	void *value;

	ASSERT_EQ(0, SET("key", "value", .ttl_ms = HOUR));
	for (int i = 0; i < 5000; i++) {
		ASSERT_STREQ("value", text_of(handle, "key"));
		ASSERT_EQ(5, kcache_get_alloc(handle, S("key"), &value));
		ASSERT_STREQ("value", value);
		free(value);
	}
	EXPECT_LT(40, counter("keyspace_hits"));
	EXPECT_GT(200, counter("keyspace_hits"));
}

TEST_F(local, fetch_uses_copies)
{
	struct kcache *handle = LOCAL();
	void *value;

	ASSERT_EQ(0, SET("key", "value", .ttl_ms = HOUR));
	for (int i = 0; i < 1000; i++) {
		ASSERT_EQ(5, kcache_fetch(handle, S("key"), HOUR, NULL, NULL,
					  KCACHE_FETCH_OPTIONS(.refresh_ms = SECOND), &value));
		free(value);
	}
	EXPECT_GT(100, counter("total_commands_processed"));
}

TEST_F(local, a_key_in_use_is_seen_each_second)
{
	struct kcache *handle = LOCAL();
	int64_t hits;

	ASSERT_EQ(50, store(KEYS("key", 50)));
	for (int round = 0; round < 2; round++) {
		sleep_ms(round * 1100);
		hits = counter("keyspace_hits");
		for (int i = 0; i < 50; i++)
			EXPECT_EQ(0, kcache_get(handle, numbered("key", i).data, 11, NULL, 0));
		EXPECT_EQ(hits + 50, counter("keyspace_hits"));
	}
}

TEST_F(local, every_change_shows_at_once)
{
	struct kcache *handle = LOCAL(), *writer = OPEN();

#define AFTER(change, expected) do {			\
	ASSERT_EQ(0, SET("key", "1"));			\
	ASSERT_TRUE(copied(handle, "key", "1"));	\
	ASSERT_LE(0, change);				\
	EXPECT_TRUE(reads(handle, "key", expected));	\
} while (0)

	AFTER(SET("key", "2"), "2");
	AFTER(SET("key", "a value of another size"), "a value of another size");
	AFTER(kcache_incr(writer, S("key"), 2, HOUR, NULL), "3");
	AFTER(kcache_append(writer, S("key"), S("x"), HOUR), "1x");
	AFTER(kcache_del(writer, S("key")), "ENOENT");
	AFTER(kcache_unlink(writer, S("key")), "ENOENT");
	AFTER(kcache_expire(writer, S("key"), -1), "ENOENT");
	AFTER(kcache_expire(writer, S("key"), 1) ?: (sleep_ms(1), 0), "ENOENT");
	AFTER(kcache_rename(writer, S("key"), S("other")), "ENOENT");
	AFTER(SET("other", "4") ?: kcache_rename(writer, S("other"), S("key")), "4");
	AFTER(kcache_del_prefix(writer, S("k")), "ENOENT");
	AFTER(kcache_flush(writer, 0), "ENOENT");
	AFTER(kcache_flush(writer, KCACHE_F_ALL | KCACHE_F_ASYNC), "ENOENT");
	AFTER(destroy_cache(cache.name), "ENODEV");
}

TEST_F(local, an_evicted_key_is_gone)
{
	struct kcache *handle = LOCAL();

	ASSERT_EQ(0, configure("maxmemory_policy", "volatile-ttl"));
	ASSERT_EQ(0, configure("maxmemory", "2mb"));
	ASSERT_EQ(0, SET("key", "value", .ttl_ms = HOUR));
	for (long i = 0; EXISTS("key"); i++) {
		ASSERT_STREQ("value", text_of(handle, "key"));
		ASSERT_GT(5000, i);
		store(KEYS("filler", 1, .first = i, .size = 3000));
	}
	EXPECT_TRUE(reads(handle, "key", "ENOENT"));
}

TEST_F(local, buffers)
{
	struct kcache *handle = LOCAL();
	char buf[8] = "";

	ASSERT_EQ(0, SET("key", "other"));
	ASSERT_EQ(0, SET("other", "value"));
	ASSERT_TRUE(copied(handle, "key", "other"));
	EXPECT_EQ(-ENOBUFS, kcache_get(handle, S("key"), buf, 4));
	EXPECT_STREQ("", buf);
	EXPECT_EQ(-ENAMETOOLONG, kcache_get(handle, "key", SIZE_MAX / 2, buf, 4));
	/* The key may lie in the buffer. */
	memcpy(buf, "key", 4);
	EXPECT_EQ(5, kcache_get(handle, buf, 3, buf, 5));
	EXPECT_EQ(5, kcache_get(handle, buf, 5, buf, 5));
	EXPECT_STREQ("value", buf);
}

/* Start a second, so that a short TTL ends within it and the deadline alone has to catch that. */
static void await_new_second(void)
{
	sleep_ms(SECOND - unix_ms() % SECOND + 20);
}

/* Make a copy of a key that has little time left, and give the Unix time when it has none. */
static int64_t copy_short_lived(struct kcache *handle)
{
	await_new_second();
	if (SET("key", "value", .ttl_ms = 300))
		abort();
	text_of(handle, "key");
	return unix_ms() + 302;
}

static void sleep_until_unix(int64_t ms)
{
	while (unix_ms() < ms)
		sleep_ms(ms - unix_ms());
}

TEST_F(local, no_copy_outlives_its_deadline)
{
	struct kcache *handle = LOCAL();

	/* Reclaiming the key would move its counter. */
	ASSERT_EQ(0, configure("active_expire", "off"));
	sleep_until_unix(copy_short_lived(handle));
	EXPECT_TRUE(reads(handle, "key", "ENOENT"));
}

static int step_clock(int64_t ms)
{
	int64_t to = unix_ms() + ms;

	return clock_settime(CLOCK_REALTIME, &(struct timespec){ to / SECOND, to % SECOND * 1000000 });
}

TEST_F(local, setting_the_clock_back_prolongs_nothing)
{
	struct kcache *handle = LOCAL();

	ASSERT_EQ(0, configure("active_expire", "off"));
	sleep_until_unix(copy_short_lived(handle));
	ASSERT_EQ(0, step_clock(-250));
	EXPECT_TRUE(reads(handle, "key", "ENOENT"));
	ASSERT_EQ(0, step_clock(250));
}

/* The namespace of this process's children, whose boot time is half a second behind. */
static int make_time_namespace(void)
{
	if (unshare(CLONE_NEWTIME))
		return -errno;
	return write_file("/proc/self/timens_offsets", "boottime -1 500000000");
}

TEST_F(local, a_child_in_a_time_namespace_keeps_deadlines)
{
	struct kcache *handle = LOCAL();
	int64_t dead;

	ASSERT_EQ(0, configure("active_expire", "off"));
	ASSERT_EQ(0, make_time_namespace());
	dead = copy_short_lived(handle);
	EXPECT_EQ(0, join(SPAWN(sleep_until_unix(dead);
				EXPECT_TRUE(reads(handle, "key", "ENOENT"));
				sleep_until_unix(copy_short_lived(handle));
				EXPECT_TRUE(reads(handle, "key", "ENOENT")))));
}

TEST_F(local, entering_a_time_namespace_prolongs_nothing)
{
	struct kcache *handle = LOCAL();
	int namespace;
	int64_t dead;

	ASSERT_EQ(0, configure("active_expire", "off"));
	ASSERT_EQ(0, make_time_namespace());
	namespace = open("/proc/self/ns/time_for_children", O_RDONLY);
	dead = copy_short_lived(handle);
	ASSERT_EQ(0, setns(namespace, CLONE_NEWTIME));
	sleep_until_unix(dead);
	EXPECT_TRUE(reads(handle, "key", "ENOENT"));
}

TEST_F(local, a_stale_replica_serves_no_copy)
{
	struct kcache *handle = LOCAL(), *follower = OPEN();

	ASSERT_EQ(0, SET("key", "value"));
	ASSERT_TRUE(copied(handle, "key", "value"));
	ASSERT_EQ(0, kcache_follow(follower, KCACHE_FOLLOW_REPLICA, 0));
	EXPECT_TRUE(reads(handle, "key", "ESTALE"));

	ASSERT_EQ(0, kcache_follow(follower, KCACHE_FOLLOW_REPLICA, HOUR));
	ASSERT_TRUE(copied(handle, "key", "value"));
	await_new_second();
	text_of(handle, "key");
	ASSERT_EQ(0, kcache_follow(follower, KCACHE_FOLLOW_REPLICA, 200));
	text_of(handle, "key");
	sleep_ms(200);
	EXPECT_TRUE(reads(handle, "key", "ESTALE"));
}

TEST_F(local, a_full_cache_or_a_tiny_budget_serves_without_copies)
{
	ASSERT_EQ(0, SET("key", "value"));
	EXPECT_TRUE(reads(OPEN(.local_bytes = 1), "key", "value"));
	fill_up();
	ASSERT_EQ(0, configure("maxmemory", "1mb"));
	EXPECT_TRUE(reads(LOCAL(), "key", "value"));
}

static long resident_bytes(void)
{
	return strtol(strstr(read_file("/proc/self/smaps_rollup"), "Anonymous:") + 10, NULL, 10) * KiB;
}

static void read_keys(struct kcache *handle, const char *prefix, long first, long count)
{
	char buf[1000];

	for (long i = first; i < first + count; i++) {
		struct bytes key = numbered(prefix, i);

		if (kcache_get(handle, key.data, key.len, buf, sizeof(buf)) < 0)
			abort();
	}
}

TEST_F(local, the_budget_holds_and_close_returns_it)
{
	struct kcache *handle;
	long before;

	ASSERT_EQ(5000, store(KEYS("key", 5000, .size = 1000)));
	resident_bytes();
	before = resident_bytes();
	handle = LOCAL();
	for (int round = 0; round < 3; round++)
		read_keys(handle, "key", 0, 5000);
	EXPECT_LT(before + MiB * 9 / 10, resident_bytes());
	EXPECT_GE(before + MiB + 32 * KiB, resident_bytes());
	kcache_close(handle);
	EXPECT_GE(before + 32 * KiB, resident_bytes());
}

TEST_F(local, hot_keys_displace_cold_ones_and_outlast_a_scan)
{
	struct kcache *handle = OPEN(.local_bytes = 64 * KiB);
	int64_t start, hits;

	ASSERT_EQ(4000, store(KEYS("cold", 4000, .size = 100)));
	ASSERT_EQ(100, store(KEYS("hot", 100, .size = 100)));
	read_keys(handle, "cold", 0, 4000);
	for (int round = 0; round < 200; round++)
		read_keys(handle, "hot", 0, 100);
	read_keys(handle, "cold", 0, 2000);

	start = unix_ms() / SECOND;
	hits = counter("keyspace_hits");
	for (int round = 0; round < 20; round++)
		read_keys(handle, "hot", 0, 100);
	/* Each key goes to the kernel once a second; winning a place again would take 16 reads. */
	EXPECT_GT(hits + 200 + 100 * (unix_ms() / SECOND - start + 1), counter("keyspace_hits"));
}

/*
 * A writer raises each key's number and publishes it after the set. A value is its number
 * repeated, and a read must give at least the number published before it began.
 */
#define RACED_KEYS	48
#define RACED_WORDS	40

static struct {
	uint64_t published[RACED_KEYS];
	long reads, wrong;
	bool over;
} *race;

static size_t raced_words(uint64_t number)
{
	return 1 + number / RACED_KEYS / 3 * 7 % RACED_WORDS;
}

static void raise_key(struct kcache *handle, uint64_t number)
{
	struct bytes key = numbered("raced", number % RACED_KEYS);
	uint64_t words[RACED_WORDS];

	for (size_t i = 0; i < RACED_WORDS; i++)
		words[i] = number;
	if (kcache_set(handle, key.data, key.len, words, raced_words(number) * 8,
		       number & 1 ? HOUR : KCACHE_NO_TTL))
		abort();
	__atomic_store_n(&race->published[number % RACED_KEYS], number, __ATOMIC_SEQ_CST);
}

static bool read_is_right(struct kcache *handle, uint64_t index)
{
	uint64_t least = LOAD(race->published[index]), words[RACED_WORDS] = {};
	struct bytes key = numbered("raced", index);
	ssize_t len = kcache_get(handle, key.data, key.len, words, sizeof(words));

	return words[0] >= least && words[0] % RACED_KEYS == index &&
	       len == (ssize_t)raced_words(words[0]) * 8 && !memcmp(words, words + 1, len - 8);
}

static void *read_until_over(void *handle)
{
	unsigned int seed = gettid();

	while (!LOAD(race->over)) {
		for (int i = 0; i < 100; i++)
			if (!read_is_right(handle, rand_r(&seed) % (1 + rand_r(&seed) % RACED_KEYS)))
				ADD(race->wrong, 1);
		ADD(race->reads, 100);
	}
	return NULL;
}

/* The budget is too small for the keys, so that copies are forever moved and replaced. */
TEST_F(local, threads_and_their_forks_read_nothing_stale_or_torn)
{
	struct kcache *handle = OPEN(.local_bytes = 8 * KiB), *writer = OPEN();
	uint64_t number = 0;
	pthread_t readers[3];

	race = shared_memory(sizeof(*race));
	while (number < RACED_KEYS)
		raise_key(writer, number++);
	ASSERT_EQ(0, SET("key", "value"));
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++)
		ASSERT_EQ(0, pthread_create(&readers[i], NULL, read_until_over, handle));
	for (int forks = 0; forks < 20 || LOAD(race->reads) < 200000; forks++) {
		for (int i = 0; i < 200; i++)
			raise_key(writer, number++);
		/* The child must get by, whatever the threads were in the middle of. */
		EXPECT_EQ(0, join(SPAWN(
			raise_key(writer, number);
			_exit(!read_is_right(handle, number % RACED_KEYS) ||
			      strcmp("value", text_of(handle, "key"))))));
		number++;
	}
	__atomic_store_n(&race->over, true, __ATOMIC_SEQ_CST);
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++)
		pthread_join(readers[i], NULL);
	EXPECT_EQ(0, race->wrong);
	EXPECT_GT(race->reads, counter("keyspace_hits"));
}

TEST_F(local, a_child_makes_copies_of_its_own)
{
	struct kcache *handle = LOCAL();

	ASSERT_EQ(0, SET("key", "parent"));
	ASSERT_TRUE(copied(handle, "key", "parent"));
	EXPECT_EQ(0, join(SPAWN(EXPECT_TRUE(copied(handle, "key", "parent"));
				EXPECT_EQ(0, kcache_set(handle, S("key"), S("child"), HOUR));
				EXPECT_TRUE(copied(handle, "key", "child"));
				kcache_close(handle))));
	EXPECT_TRUE(copied(handle, "key", "child"));
}

TEST_HARNESS_MAIN
