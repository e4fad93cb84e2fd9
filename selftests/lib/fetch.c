// SPDX-License-Identifier: GPL-2.0
/* kcache_fetch(): one computation, and what happens when it goes wrong. */
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "handle.h"

#define CROWD	64

/* Each test runs with a mapping and without. */
FIXTURE(fetch) {};
FIXTURE_VARIANT(fetch) { unsigned int flags; };
FIXTURE_VARIANT_ADD(fetch, unmapped) { KCACHE_OPEN_NO_MAPPING };
FIXTURE_VARIANT_ADD(fetch, mapped) { 0 };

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
	handle = warm(OPEN(.flags = variant->flags));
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
	EXPECT_EQ(0, OP(STAT, "key", .flags = KCACHE_F_MARKS));
	EXPECT_TRUE(reply.marks & KCACHE_MARK_DISPOSABLE);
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

/* The holder stays alive, so that only the library can have ended its lease. */
TEST_F(fetch, all_go_ahead_after_a_failure_or_a_refused_fill)
{
	struct bytes too_large = pattern(4 * MiB, 1);

	ASSERT_EQ(0, configure("maxmemory", "2mb"));
	for (int refused = 0; refused < 2; refused++) {
		struct kcache_lease *lease;
		void *value;

		ASSERT_EQ(-ENOENT, kcache_lease_begin(handle, S("key"), NULL, &value, &lease));
		for (int i = 0; i < 8; i++)
			SPAWN(_exit(!!strncmp("key ", FETCH(), 4)));
		ASSERT_TRUE(WAITING(8));
		if (refused) {
			EXPECT_EQ(-EFBIG, kcache_lease_fill(lease, too_large.data, too_large.len, HOUR));
		} else {
			kcache_lease_fail(lease);
		}
		EXPECT_TRUE(STARTED(work->finished + 8));
		work->finished += 8;
		EXPECT_EQ(0, join_all());
		EXPECT_EQ(0, OP(DEL, "key"));
	}
}

TEST_F(fetch, a_failure_is_the_callers_result_and_stores_nothing)
{
	work->failing = 1;
	work->finished = 2;
	EXPECT_STREQ("EIO", FETCH());
	EXPECT_EQ(0, counter("leases"));
	EXPECT_STREQ("key 2", FETCH());
}

TEST_F(fetch, a_computation_that_outlasts_its_hold_is_stored)
{
	pid_t slow = FETCHER("key 1", .hold_ms = 1);

	ASSERT_TRUE(STARTED(1));
	FETCHER("key 2", .hold_ms = HOUR);
	ASSERT_TRUE(STARTED(2));
	FETCHER("key 1");
	ASSERT_TRUE(WAITING(1));
	work->finished = 1;
	EXPECT_EQ(0, join(slow));
	EXPECT_TRUE(HOLDS("key", "key 1"));
	work->finished = 2;
	EXPECT_EQ(0, join_all());
	EXPECT_TRUE(HOLDS("key", "key 1"));
}

TEST_F(fetch, a_stop_or_a_freeze_is_no_interruption)
{
	char pid_text[16];
	pid_t waiter;

	FETCHER("key 1", .hold_ms = HOUR);
	ASSERT_TRUE(STARTED(1));
	waiter = FETCHER("key 1");
	ASSERT_TRUE(WAITING(1));
	kill(waiter, SIGSTOP);
	ASSERT_EQ(waiter, waitpid(waiter, NULL, WUNTRACED));
	kill(waiter, SIGCONT);

	snprintf(pid_text, sizeof(pid_text), "%d", waiter);
	ASSERT_EQ(0, mkdir("/sys/fs/cgroup/paused", 0700));
	EXPECT_EQ(0, write_file("/sys/fs/cgroup/paused/cgroup.procs", pid_text));
	EXPECT_EQ(0, write_file("/sys/fs/cgroup/paused/cgroup.freeze", "1"));
	EXPECT_TRUE(EVENTUALLY(strstr(read_file("/sys/fs/cgroup/paused/cgroup.events"), "frozen 1")));
	EXPECT_EQ(0, write_file("/sys/fs/cgroup/paused/cgroup.freeze", "0"));
	work->finished = 1;
	EXPECT_EQ(0, join_all());
	EXPECT_EQ(0, rmdir("/sys/fs/cgroup/paused"));
}

TEST_F(fetch, one_thread_polls_for_its_own_computation_but_does_not_sleep_for_it)
{
	struct kcache_lease *holder, *poller, *sleeper;
	struct pollfd wakeup = { .events = POLLIN };
	int timeout_ms;
	void *value;

	ASSERT_EQ(-ENOENT, kcache_lease_begin(handle, S("key"), NULL, &value, &holder));
	ASSERT_EQ(-EINPROGRESS, kcache_lease_begin(handle, S("key"), NULL, &value, &poller));
	ASSERT_EQ(-EINPROGRESS, kcache_lease_begin(handle, S("key"), NULL, &value, &sleeper));
	EXPECT_EQ(-ENOENT, kcache_lease_wait(sleeper, &value));
	EXPECT_EQ(-EINPROGRESS, kcache_lease_poll(poller, &value, &wakeup.fd, &timeout_ms));
	EXPECT_TRUE(timeout_ms > 0 && timeout_ms <= 30001);
	kcache_lease_cancel(sleeper);
	EXPECT_EQ(-EINPROGRESS, kcache_lease_poll(poller, &value, &wakeup.fd, &timeout_ms));
	EXPECT_EQ(0, poll(&wakeup, 1, 0));

	EXPECT_EQ(0, join(SPAWN(kcache_lease_fail(holder))));
	EXPECT_EQ(0, kcache_lease_fill(holder, S("value"), HOUR));
	EXPECT_EQ(1, poll(&wakeup, 1, 0));
	EXPECT_EQ(5, kcache_lease_poll(poller, &value, &wakeup.fd, &timeout_ms));
	EXPECT_STREQ("value", value);
	kcache_lease_cancel(poller);
	EXPECT_EQ(-1, fcntl(wakeup.fd, F_GETFD));
	EXPECT_EQ(0, counter("leases") + counter("lease_waiters"));
}

TEST_F(fetch, a_short_buffer_gets_the_length_and_neither_a_lease_nor_a_count)
{
	static const size_t sizes[] = { 100, 100000 };
	static char value[100000], buf[sizeof(value)];
	struct kcache *reader = warm(OPEN(.flags = variant->flags | KCACHE_OPEN_READ_ONLY));
	const struct kcache_fetch_options *due = KCACHE_FETCH_OPTIONS(.refresh_ms = 2 * HOUR);
	struct kcache_lease *lease;
	size_t room = sizeof(buf);

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		memset(value, 'a' + (int)i, sizeof(value));
		ASSERT_EQ(-ENOENT, kcache_lease_begin_into(handle, S("key"), NULL, buf, &room, &lease));
		ASSERT_EQ(0, kcache_lease_fill(lease, value, sizes[i], HOUR));

		for (int way = 0; way < 3; way++) {
			struct kcache *asker = way == 2 ? reader : handle;
			const struct kcache_fetch_options *options = way ? due : NULL;

			room = sizes[i] - 1;
			EXPECT_EQ(-ENOBUFS, kcache_lease_begin_into(asker, S("key"), options, buf, &room, &lease));
			EXPECT_EQ(sizes[i], room);
			EXPECT_EQ(NULL, lease);
			EXPECT_EQ(0, counter("leases"));

			memset(buf, 0, sizeof(buf));
			EXPECT_EQ(sizes[i], kcache_lease_begin_into(asker, S("key"), options, buf, &room, &lease));
			EXPECT_EQ(0, memcmp(buf, value, sizes[i]));
			EXPECT_EQ(way == 1, lease != NULL);
			kcache_lease_cancel(lease);
		}
		ASSERT_EQ(0, kcache_del(handle, S("key")));
	}
	EXPECT_EQ(6, counter("keyspace_hits"));
	EXPECT_EQ(2, counter("keyspace_misses"));
}

TEST_F(fetch, a_poller_without_a_descriptor_to_spare_computes)
{
	struct kcache_lease *holder, *poller;
	int fd, timeout_ms;
	void *value;

	ASSERT_EQ(-ENOENT, kcache_lease_begin(handle, S("key"), NULL, &value, &holder));
	EXPECT_EQ(0, join(SPAWN(
		EXPECT_EQ(-EINPROGRESS, kcache_lease_begin(handle, S("key"), NULL, &value, &poller));
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, 0 });
		EXPECT_EQ(-ENOENT, kcache_lease_poll(poller, &value, &fd, &timeout_ms));
		EXPECT_EQ(0, kcache_lease_fill(poller, S("value"), HOUR)))));
	EXPECT_EQ(-ENOLCK, kcache_lease_fill(holder, S("late"), HOUR));
}

TEST_F(fetch, a_waiter_computes_if_the_cache_becomes_a_replica)
{
	struct kcache_lease *lease;
	void *value;

	ASSERT_EQ(-ENOENT, kcache_lease_begin(handle, S("key"), KCACHE_FETCH_OPTIONS(.hold_ms = HOUR),
					      &value, &lease));
	FETCHER("key 1", .wait_ms = HOUR);
	ASSERT_TRUE(WAITING(1));
	ASSERT_EQ(0, kcache_follow(OPEN(), KCACHE_FOLLOW_REPLICA, HOUR));
	EXPECT_EQ(-EROFS, kcache_lease_fill(lease, S("value"), HOUR));
	work->finished = 1;
	EXPECT_EQ(0, join_all());
}

TEST_F(fetch, a_waiter_computes_if_the_cache_is_destroyed)
{
	FETCHER("key 1");
	ASSERT_TRUE(STARTED(1));
	FETCHER("key 2");
	ASSERT_TRUE(WAITING(1));
	ASSERT_EQ(0, destroy_cache(cache.name));
	EXPECT_TRUE(STARTED(2));
	work->finished = 3;
	EXPECT_EQ(0, join_all());
	EXPECT_STREQ("key 3", FETCH());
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
	catch_signal(SIGUSR1);
	waiter = FETCHER("EINTR");
	/* A signal that comes before the sleep interrupts nothing. */
	EXPECT_TRUE(WAITING(1));
	EXPECT_TRUE(EVENTUALLY(kill(waiter, SIGUSR1) || !counter("lease_waiters")));
	EXPECT_EQ(0, join(waiter));

	start = now_ms();
	FETCHER("key 2", .wait_ms = 100);
	EXPECT_TRUE(STARTED(2));
	EXPECT_LE(start + 100, now_ms());
	work->finished = 2;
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
	/* The mapping must not hide that a refresh is due. */
	EXPECT_STREQ("old", text_of(handle, "key"));
	work->failing = 1;
	work->finished = 9;
	EXPECT_STREQ("old", FETCH(.refresh_ms = HOUR / 2));
	EXPECT_EQ(1, work->started);
	EXPECT_STREQ("key 2", FETCH(.refresh_ms = HOUR / 2));
}

TEST_F(fetch, a_reader_computes_for_itself)
{
	handle = OPEN(.flags = KCACHE_OPEN_READ_ONLY | variant->flags);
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

TEST_F(fetch, a_replica_gives_its_value_unless_it_is_stale)
{
	struct kcache *follower = OPEN();

	ASSERT_EQ(0, kcache_follow(follower, KCACHE_FOLLOW_REPLICA, HOUR));
	work->finished = 9;
	EXPECT_STREQ("key 1", FETCH());
	ASSERT_EQ(0, kcache_set(follower, S("key"), S("copied"), HOUR));
	EXPECT_STREQ("copied", FETCH());
	ASSERT_EQ(0, kcache_follow(follower, KCACHE_FOLLOW_REPLICA, 0));
	EXPECT_STREQ("key 2", FETCH());
}

TEST_HARNESS_MAIN
