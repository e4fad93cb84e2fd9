// SPDX-License-Identifier: GPL-2.0
/* kcache_fetch(): one computation, and what happens when it goes wrong. */
#include "handle.h"

#define CROWD	64

/* Each test runs with local copies and without. */
FIXTURE(fetch) {};
FIXTURE_VARIANT(fetch) { size_t local_bytes; };
FIXTURE_VARIANT_ADD(fetch, plain) { 0 };
FIXTURE_VARIANT_ADD(fetch, local) { MiB };

/* Shared by a test's processes. Computation N waits until @finished reaches N. */
static struct {
	int started, finished;
	int failing;	/* the number of the computation that fails */
	int right;	/* results that threads found right */
} *work;

static struct kcache *handle;

FIXTURE_SETUP(fetch)
{
	cache_setup(_metadata);
	work = shared_memory(sizeof(*work));
	handle = OPEN(.local_bytes = variant->local_bytes);
}

FIXTURE_TEARDOWN(fetch)
{
	cache_teardown(_metadata);
}

static ssize_t compute(const void *key, size_t key_len, void **value, void *arg)
{
	int number = ADD(work->started, 1);
	char text[64];
	int len = snprintf(text, sizeof(text), "%.*s %d", (int)key_len, (const char *)key, number);

	if (!EVENTUALLY(LOAD(work->finished) >= number) || arg != work || number == work->failing)
		return -EIO;
	/* Not even a zero byte to spare. */
	*value = memcpy(malloc(len), text, len);
	return len;
}

/* The value of "key", or the error's name, until the next call. */
static const char *fetch_text(int64_t ttl_ms, const struct kcache_fetch_options *options)
{
	static __thread void *value;
	ssize_t len;

	free(value);
	len = kcache_fetch(handle, S("key"), ttl_ms, compute, work, options, &value);
	if (len < 0)
		return value ? "an error with a value" : strerrorname_np(-len);
	return strlen(value) == (size_t)len ? value : "a wrong length";
}

#define FETCH(...)	fetch_text(HOUR, KCACHE_FETCH_OPTIONS(__VA_ARGS__))
/* A child that exits with 0 if its fetch gives @expected. */
#define FETCHER(expected, ...)	SPAWN(_exit(!!strcmp(expected, FETCH(__VA_ARGS__))))

#define STARTED(count)	EVENTUALLY(LOAD(work->started) == (count))
#define WAITING(count)	EVENTUALLY(counter("lease_waiters") == (count))

TEST_F(fetch, computes_once_and_stores)
{
	work->finished = 1;
	EXPECT_STREQ("key 1", fetch_text(HOUR, NULL));
	for (int i = 0; i < 3; i++)
		EXPECT_STREQ("key 1", FETCH());
	EXPECT_TRUE(HOLDS("key", "key 1"));
	EXPECT_TRUE(reply.ttl_ms > HOUR - PATIENCE && reply.ttl_ms <= HOUR);
	EXPECT_EQ(0, counter("leases"));
}

TEST_F(fetch, large_and_empty_values)
{
	struct bytes large = pattern(MiB, 1);
	void *value;

	ASSERT_EQ(0, SET("key", large));
	ASSERT_EQ(MiB, kcache_fetch(handle, S("key"), HOUR, compute, work, NULL, &value));
	EXPECT_EQ(0, memcmp(value, large.data, MiB));
	ASSERT_EQ(0, SET("key", ""));
	EXPECT_STREQ("", FETCH());
}

TEST_F(fetch, a_bad_ttl_computes_nothing)
{
	EXPECT_STREQ("ETIME", fetch_text(0, NULL));
	EXPECT_STREQ("ETIME", fetch_text(-1, NULL));
	EXPECT_STREQ("ERANGE", fetch_text(INT64_MAX, NULL));
	EXPECT_EQ(0, work->started);
}

TEST_F(fetch, a_crowd_of_processes_computes_once)
{
	/* Half of them inherit the descriptor, and half open their own. */
	for (int i = 0; i < CROWD / 2; i++) {
		FETCHER("key 1", .hold_ms = HOUR);
		SPAWN(handle = OPEN(); _exit(!!strcmp("key 1", FETCH(.hold_ms = HOUR))));
	}
	EXPECT_TRUE(WAITING(CROWD - 1));
	work->finished = CROWD;
	EXPECT_EQ(0, join_all());
	EXPECT_EQ(1, work->started);
}

static void *fetch_first(void *unused)
{
	(void)unused;
	ADD(work->right, !strcmp("key 1", FETCH()));
	return NULL;
}

TEST_F(fetch, threads_compute_once)
{
	SPAWN(run_threads(8, fetch_first, NULL));
	EXPECT_TRUE(WAITING(7));
	work->finished = 8;
	EXPECT_EQ(0, join_all());
	EXPECT_EQ(8, work->right);
	EXPECT_EQ(1, work->started);
}

/* The lease would last an hour, and the parent keeps the inherited descriptor open. */
TEST_F(fetch, a_waiter_follows_a_killed_holder_at_once)
{
	pid_t holder = FETCHER("never", .hold_ms = HOUR);

	ASSERT_TRUE(STARTED(1));
	for (int i = 1; i < CROWD; i++)
		FETCHER("key 2", .hold_ms = HOUR);
	EXPECT_TRUE(WAITING(CROWD - 1));
	kill(holder, SIGKILL);
	EXPECT_EQ(128 + SIGKILL, join(holder));
	EXPECT_TRUE(STARTED(2));
	EXPECT_TRUE(WAITING(CROWD - 2));
	work->finished = CROWD;
	EXPECT_EQ(0, join_all());
	EXPECT_EQ(2, work->started);
}

TEST_F(fetch, a_sibling_that_exits_leaves_the_lease)
{
	FETCHER("key 1", .hold_ms = HOUR);
	ASSERT_TRUE(STARTED(1));
	EXPECT_EQ(0, join(SPAWN(kcache_close(handle))));
	EXPECT_EQ(1, counter("leases"));
	work->finished = 1;
	EXPECT_EQ(0, join_all());
	EXPECT_TRUE(HOLDS("key", "key 1"));
}

TEST_F(fetch, a_waiter_follows_a_failure)
{
	/* It stays alive, so that only the library can have ended its lease. */
	pid_t holder = SPAWN(work->failing = 1;
			     ADD(work->right, !strcmp("EIO", FETCH(.hold_ms = HOUR)));
			     pause());
	pid_t waiter;

	ASSERT_TRUE(STARTED(1));
	waiter = FETCHER("key 2", .wait_ms = PATIENCE);
	EXPECT_TRUE(WAITING(1));
	work->finished = 2;
	EXPECT_EQ(0, join(waiter));
	EXPECT_TRUE(EVENTUALLY(LOAD(work->right)));
	kill(holder, SIGKILL);
	join(holder);
}

TEST_F(fetch, a_waiter_follows_an_overrun)
{
	pid_t slow = FETCHER("key 1", .hold_ms = 100);

	ASSERT_TRUE(STARTED(1));
	kill(slow, SIGSTOP);
	ASSERT_EQ(slow, waitpid(slow, NULL, WUNTRACED));
	work->finished = 2;
	EXPECT_STREQ("key 2", FETCH(.wait_ms = PATIENCE));
	kill(slow, SIGCONT);
	EXPECT_EQ(0, join(slow));
	EXPECT_TRUE(HOLDS("key", "key 2"));
}

TEST_F(fetch, waiting_ends_at_its_time_or_at_a_signal)
{
	int64_t start;
	pid_t waiter;

	FETCHER("key 1", .hold_ms = HOUR);
	ASSERT_TRUE(STARTED(1));
	start = now_ms();
	EXPECT_STREQ("ETIMEDOUT", FETCH(.wait_ms = 100));
	EXPECT_LE(start + 100, now_ms());

	catch_signal(SIGUSR1);
	waiter = FETCHER("EINTR");
	EXPECT_TRUE(WAITING(1));
	kill(waiter, SIGUSR1);
	EXPECT_EQ(0, join(waiter));
	work->finished = 1;
	EXPECT_EQ(0, join_all());
}

TEST_F(fetch, a_change_meanwhile_keeps_the_result_out)
{
	FETCHER("key 1");
	ASSERT_TRUE(STARTED(1));
	EXPECT_EQ(-ENOENT, kcache_del(handle, S("key")));
	work->finished = 1;
	EXPECT_EQ(0, join_all());
	EXPECT_FALSE(EXISTS("key"));

	FETCHER("key 2");
	ASSERT_TRUE(STARTED(2));
	EXPECT_EQ(0, kcache_flush(handle, 0));
	work->finished = 2;
	EXPECT_EQ(0, join_all());
	EXPECT_FALSE(EXISTS("key"));

	FETCHER("key 3");
	ASSERT_TRUE(STARTED(3));
	EXPECT_EQ(0, SET("key", "newer"));
	work->finished = 3;
	EXPECT_EQ(0, join_all());
	EXPECT_TRUE(HOLDS("key", "newer"));
}

TEST_F(fetch, one_refreshes_ahead_while_others_read)
{
	ASSERT_EQ(0, SET("key", "old", .ttl_ms = HOUR / 4));
	EXPECT_STREQ("old", FETCH(.refresh_ms = HOUR / 8));
	EXPECT_EQ(0, work->started);

	FETCHER("key 1", .refresh_ms = HOUR / 2);
	ASSERT_TRUE(STARTED(1));
	EXPECT_STREQ("old", FETCH(.refresh_ms = HOUR / 2));
	work->finished = 9;
	EXPECT_EQ(0, join_all());
	EXPECT_STREQ("key 1", FETCH(.refresh_ms = HOUR / 2));
	EXPECT_EQ(1, work->started);
}

TEST_F(fetch, a_failed_refresh_gives_the_value_held)
{
	ASSERT_EQ(0, SET("key", "old", .ttl_ms = HOUR / 4));
	/* A local copy must not hide that a refresh is due. */
	EXPECT_STREQ("old", text_of(handle, "key"));
	work->failing = 1;
	work->finished = 9;
	EXPECT_STREQ("old", FETCH(.refresh_ms = HOUR / 2));
	EXPECT_EQ(1, work->started);
	EXPECT_STREQ("key 2", FETCH(.refresh_ms = HOUR / 2));
}

TEST_F(fetch, a_reader_computes_for_itself)
{
	handle = OPEN(.flags = KCACHE_OPEN_READ_ONLY, .local_bytes = variant->local_bytes);
	work->finished = 9;
	EXPECT_STREQ("key 1", FETCH());
	EXPECT_FALSE(EXISTS("key"));
	ASSERT_EQ(0, SET("key", "stored"));
	EXPECT_STREQ("stored", FETCH());
}

TEST_F(fetch, a_full_cache_still_gives_a_value)
{
	fill_up();
	ASSERT_EQ(0, configure("maxmemory", "1mb"));
	work->finished = 9;
	EXPECT_STREQ("key 1", FETCH());
	EXPECT_FALSE(EXISTS("key"));
	EXPECT_EQ(0, counter("leases"));
}

TEST_F(fetch, a_cache_out_of_leases_still_gives_a_value)
{
	long taken = 0;

	while (OP(LEASE, numbered("other", taken), .lease.hold_ms = HOUR) == -ENOENT)
		taken++;
	ASSERT_EQ(-EUSERS, reply.result);
	work->finished = 9;
	EXPECT_STREQ("key 1", FETCH());
	EXPECT_FALSE(EXISTS("key"));
}

TEST_F(fetch, a_replica_gives_a_value_unless_it_is_stale)
{
	struct kcache *follower = OPEN();

	ASSERT_EQ(0, kcache_follow(follower, KCACHE_FOLLOW_REPLICA, HOUR));
	work->finished = 9;
	EXPECT_STREQ("key 1", FETCH());
	ASSERT_EQ(0, kcache_set(follower, S("key"), S("copied"), HOUR));
	EXPECT_STREQ("copied", FETCH());
	ASSERT_EQ(0, kcache_follow(follower, KCACHE_FOLLOW_REPLICA, 0));
	EXPECT_STREQ("ESTALE", FETCH());
	EXPECT_EQ(1, work->started);
}

TEST_HARNESS_MAIN
