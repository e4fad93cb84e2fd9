// SPDX-License-Identifier: GPL-2.0
/* Leases: who gets one, what ends it, and how many there may be. */
#include <poll.h>
#include <sys/eventfd.h>

#include "policies.h"

CACHE_FIXTURE(leases);

static char got[16];

#define LEASE_ON(fd, key, ...) \
	OP_ON(fd, LEASE, key, BUF(got, sizeof(got) - 1), .lease.hold_ms = HOUR, __VA_ARGS__)
#define LEASE(key, ...)		LEASE_ON(cache.fd, key, __VA_ARGS__)
/* The token, or 0 if the caller got no lease on a missing key. */
#define TAKE(key, ...)		(LEASE(key, __VA_ARGS__) == -ENOENT ? reply.token : 0)
#define FILL(key, content, token) SET(key, content, .flags = KCACHE_F_LEASE, .version = (token))

/* A child that waits for the lease of "k", and exits with 0 for the value or 1 for the lease. */
static pid_t spawn_waiter(void)
{
	int64_t waiters = counter("lease_waiters");
	pid_t child = SPAWN(int result = LEASE("k", .lease.wait_ms = KCACHE_TTL_MAX);

			    _exit(result >= 0 ? 0 : result == -ENOENT && reply.token ? 1 : -result));

	return EVENTUALLY(counter("lease_waiters") > waiters) ? child : INT_MAX;
}

TEST_F(leases, the_first_to_miss_fills_for_the_others)
{
	uint64_t token = TAKE("k");
	pid_t waiter;

	ASSERT_NE(0, token);
	EXPECT_EQ(1, counter("leases"));
	EXPECT_FALSE(EXISTS("k"));
	EXPECT_NE(0, TAKE("k", .db = 1));
	EXPECT_EQ(0, join(SPAWN(EXPECT_EQ(-ETIMEDOUT, LEASE("k"));
				EXPECT_EQ(0, reply.token))));
	waiter = spawn_waiter();
	EXPECT_EQ(-ENOLCK, FILL("k", "wrong", token + 1));
	EXPECT_EQ(-ENOLCK, FILL("k", "wrong", 0));
	EXPECT_EQ(-ENOLCK, FILL("other", "wrong", token));
	EXPECT_EQ(0, FILL("k", "value", token));
	EXPECT_EQ(0, join(waiter));
	EXPECT_EQ(-ENOLCK, FILL("k", "again", token));
	EXPECT_EQ(5, LEASE("k"));
	EXPECT_EQ(0, reply.token);
	EXPECT_STREQ("value", got);
	EXPECT_EQ(1, counter("leases"));
	EXPECT_EQ(2, counter("leases_granted"));
	EXPECT_EQ(0, counter("lease_waiters"));
}

static void compute_once(int *computations)
{
	uint64_t token = TAKE("k", .lease.wait_ms = HOUR);

	if (!token)
		_exit(strcmp(got, "value") != 0);
	if (!__atomic_fetch_add(computations, 1, __ATOMIC_RELAXED) &&
	    EVENTUALLY(counter("lease_waiters") == 63))
		kill(getpid(), SIGKILL);
	_exit(FILL("k", "value", token) != 0);
}

TEST_F(leases, one_of_many_waiters_replaces_a_killed_holder)
{
	int *computations = shared_memory(sizeof(*computations));

	for (int i = 0; i < 64; i++)
		SPAWN(compute_once(computations));
	EXPECT_EQ(1, join_all());
	EXPECT_EQ(2, *computations);
}

TEST_F(leases, a_change_to_the_key_keeps_a_stale_result_out)
{
	struct {
		struct kcache_op op;
		bool leaves_value;
	} changes[] = {
		{ *MAKE_OP(SET, "k", VALUE("1")), true },
		{ *MAKE_OP(INCR, "k", .incr.by = 1), true },
		{ *MAKE_OP(APPEND, "k", VALUE("1")), true },
		{ *MAKE_OP(RENAME, "source", VALUE("k")), true },
		{ *MAKE_OP(SET, "k", .ttl_ms = 1, .flags = KCACHE_F_ABSTIME), false },
		{ *MAKE_OP(DEL, "k"), false },
		{ *MAKE_OP(DEL, "k", .flags = KCACHE_F_ASYNC), false },
		{ *MAKE_OP(DEL_PREFIX, "k"), false },
		{ *MAKE_OP(FLUSH, ""), false },
		{ *MAKE_OP(FLUSH, "", .db = 1, .flags = KCACHE_F_ALL | KCACHE_F_ASYNC), false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		uint64_t token = TAKE("k");
		pid_t waiter = spawn_waiter();

		ASSERT_NE(0, token);
		ASSERT_EQ(0, SET("source", "1"));
		run_op(cache.fd, &changes[i].op);
		ASSERT_EQ(-ENOLCK, FILL("k", "stale", token))
			TH_LOG("change %zu", i);
		EXPECT_EQ(!changes[i].leaves_value, join(waiter));
		EXPECT_EQ(changes[i].leaves_value, HOLDS("k", "1"));
		OP(DEL, "k");
	}
}

TEST_F(leases, a_lease_outlasts_what_does_not_change_its_key)
{
	uint64_t token = TAKE("k");

	EXPECT_EQ(-ENOENT, OP(GET, "k"));
	EXPECT_EQ(-ENOENT, SET("k", "v", .flags = KCACHE_F_XX));
	EXPECT_EQ(0, SET("k", "v", .db = 1));
	EXPECT_EQ(0, OP(FLUSH, "", .db = 1));
	EXPECT_EQ(2000, store(KEYS("k", 2000)));
	EXPECT_EQ(0, OP(DEL_PREFIX, "k0"));
	EXPECT_EQ(0, join(SPAWN(close(cache.fd))));
	close(open_cache(cache.name, O_RDWR));
	EXPECT_EQ(0, FILL("k", "value", token));
}

TEST_F(leases, release_and_close_hand_it_on)
{
	int other = open_cache(cache.name, O_RDWR);
	uint64_t token = TAKE("k");
	pid_t waiter = spawn_waiter();

	EXPECT_EQ(-ENOLCK, OP(RELEASE, "k", .version = ~token));
	EXPECT_EQ(0, OP(RELEASE, "k", .version = token));
	EXPECT_EQ(1, join(waiter));
	EXPECT_EQ(-ENOLCK, OP(RELEASE, "k", .version = token));

	ASSERT_EQ(-ENOENT, LEASE_ON(other, "k"));
	token = reply.token;
	waiter = spawn_waiter();
	close(other);
	EXPECT_EQ(1, join(waiter));
	EXPECT_EQ(-ENOLCK, FILL("k", "stale", token));
	EXPECT_EQ(0, counter("leases"));
}

TEST_F(leases, a_waiter_takes_over_from_a_holder_that_overruns)
{
	int64_t start = now_ms();
	uint64_t token = TAKE("k", .lease.hold_ms = 100);

	EXPECT_EQ(0, join(SPAWN(uint64_t next = TAKE("k", .lease.wait_ms = HOUR);

				EXPECT_LE(start + 100, now_ms());
				EXPECT_EQ(0, FILL("k", "value", next)))));
	EXPECT_EQ(-ENOLCK, FILL("k", "late", token));
	EXPECT_TRUE(HOLDS("k", "value"));
}

TEST_F(leases, a_late_fill_is_good_unless_the_key_has_changed)
{
	uint64_t slow = TAKE("k", .lease.hold_ms = 1), next;

	sleep_ms(3);
	next = TAKE("k");
	ASSERT_TRUE(slow && next && slow != next);
	EXPECT_EQ(0, FILL("k", "slow", slow));
	EXPECT_EQ(-ENOLCK, FILL("k", "next", next));

	ASSERT_EQ(0, OP(DEL, "k"));
	slow = TAKE("k", .lease.hold_ms = 1);
	EXPECT_EQ(-ENOENT, OP(DEL, "k"));
	ASSERT_NE(0, TAKE("k"));
	EXPECT_EQ(-ENOLCK, FILL("k", "stale", slow));
}

/* Ask without sleeping, from the place @token or from none. */
#define ASK(token) \
	LEASE("k", .flags = KCACHE_F_QUEUE, .version = (token), .lease.wait_ms = HOUR)
#define QUEUE()	(ASK(0) == -EINPROGRESS ? reply.token : 0)

TEST_F(leases, after_a_failure_all_go_ahead_and_a_delete_voids_them)
{
	uint64_t token = TAKE("k"), places[8];

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		ASSERT_NE(0, places[i] = QUEUE());
	}
	EXPECT_EQ(-ENOLCK, FILL("k", "unearned", places[0]));
	EXPECT_EQ(0, OP(RELEASE, "k", .version = token, .flags = KCACHE_F_ALL));
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		EXPECT_EQ(-ENOENT, ASK(places[i]));
		EXPECT_EQ(places[i], reply.token);
	}
	EXPECT_NE(0, TAKE("k"));
	EXPECT_EQ(9, counter("leases"));
	EXPECT_EQ(-ENOENT, OP(DEL, "k"));
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		EXPECT_EQ(-ENOLCK, FILL("k", "stale", places[i]));
	}

	/* The failure is forgotten. */
	EXPECT_NE(0, TAKE("k"));
	EXPECT_EQ(-ETIMEDOUT, LEASE("k"));
}

TEST_F(leases, one_takes_over_once_and_then_all_go_ahead)
{
	struct kcache_op *setbacks[] = { MAKE_OP(RELEASE, "k"), MAKE_OP(DEL, "k") };

	for (size_t i = 0; i < ARRAY_SIZE(setbacks); i++) {
		bool releases = setbacks[i]->opcode == KCACHE_OP_RELEASE;
		uint64_t token = TAKE("k"), first = QUEUE(), second = QUEUE(), third = QUEUE();

		setbacks[i]->version = releases ? token : 0;
		run_op(cache.fd, setbacks[i]);
		EXPECT_EQ(-ENOENT, ASK(first));
		EXPECT_EQ(-EINPROGRESS, ASK(second));
		EXPECT_EQ(-EINPROGRESS, ASK(third));
		setbacks[i]->version = releases ? first : 0;
		run_op(cache.fd, setbacks[i]);
		EXPECT_EQ(-ENOENT, ASK(second));
		EXPECT_EQ(-ENOENT, ASK(third));
		EXPECT_EQ(0, FILL("k", "value", third));
		EXPECT_EQ(0, OP(DEL, "k"));
	}
}

TEST_F(leases, a_queued_waiter_is_notified)
{
	struct pollfd wakeup = { .fd = eventfd(0, 0), .events = POLLIN };
	uint64_t token = TAKE("k", .lease.hold_ms = HOUR / 2), place = QUEUE();

	EXPECT_TRUE(reply.ttl_ms > HOUR / 2 - PATIENCE && reply.ttl_ms <= HOUR / 2 + 1);
	EXPECT_EQ(-ENOLCK, OP(NOTIFY, "k", .version = token, .eventfd = wakeup.fd));
	EXPECT_EQ(-EBADF, OP(NOTIFY, "k", .version = place, .eventfd = cache.fd));
	EXPECT_EQ(-EBADF, OP(NOTIFY, "k", .version = place, .eventfd = wakeup.fd + (1LL << 32)));
	ASSERT_EQ(0, OP(NOTIFY, "k", .version = place, .eventfd = wakeup.fd));
	EXPECT_EQ(0, poll(&wakeup, 1, 0));
	EXPECT_EQ(1, counter("lease_waiters"));
	EXPECT_EQ(0, FILL("k", "value", token));
	EXPECT_EQ(1, poll(&wakeup, 1, 0));
	EXPECT_EQ(5, ASK(place));
	EXPECT_EQ(0, reply.token);
	EXPECT_EQ(0, counter("lease_waiters"));
}

/* Once for each holder would be millions of wake-ups under a spinlock, at the limits. */
TEST_F(leases, holders_that_end_together_wake_a_waiter_once)
{
	int holders = open_cache(cache.name, O_RDWR), event = eventfd(0, EFD_NONBLOCK);
	eventfd_t wakeups = 0;

	for (int i = 0; i < 100; i++) {
		ASSERT_EQ(-ENOENT, LEASE_ON(holders, "k", .flags = KCACHE_F_QUEUE));
	}
	ASSERT_EQ(-EINPROGRESS, LEASE("k", .flags = KCACHE_F_QUEUE, .lease.wait_ms = HOUR));
	ASSERT_EQ(0, OP(NOTIFY, "k", .version = reply.token, .eventfd = event));
	close(holders);
	eventfd_read(event, &wakeups);
	EXPECT_EQ(1, wakeups);
}

TEST_F(leases, a_place_in_the_queue_ends_with_its_process)
{
	ASSERT_NE(0, TAKE("k"));
	EXPECT_EQ(0, join(SPAWN(EXPECT_NE(0, QUEUE());
				EXPECT_EQ(0, OP(NOTIFY, "k", .version = reply.token,
						.eventfd = eventfd(0, 0))))));
	EXPECT_EQ(0, counter("lease_waiters"));
	EXPECT_EQ(1, counter("leases"));
}

TEST_F(leases, no_thread_sleeps_for_itself)
{
	uint64_t outer = TAKE("k"), inner = TAKE("k", .lease.wait_ms = HOUR);

	ASSERT_TRUE(outer && inner);
	EXPECT_EQ(-ETIMEDOUT, LEASE("k"));
	EXPECT_EQ(0, FILL("k", "inner", inner));
	EXPECT_EQ(-ENOLCK, FILL("k", "outer", outer));
}

TEST_F(leases, two_threads_do_not_sleep_for_each_other)
{
	uint64_t token = TAKE("a");
	pid_t other = SPAWN(EXPECT_NE(0, TAKE("b"));
			    EXPECT_EQ(5, LEASE("a", .lease.wait_ms = HOUR)));

	ASSERT_TRUE(EVENTUALLY(counter("lease_waiters") == 1));
	EXPECT_NE(0, TAKE("b", .lease.wait_ms = HOUR));
	EXPECT_EQ(0, FILL("a", "value", token));
	EXPECT_EQ(0, join(other));
}

/* Stop @child and let it go on, until it ends. Returns its status, as join() does. */
static int stop_until_it_ends(pid_t child)
{
	int status;

	do {
		kill(child, SIGCONT);
		sleep_ms(20);
		kill(child, SIGSTOP);
	} while (waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

TEST_F(leases, a_stop_neither_ends_a_wait_nor_begins_it_anew)
{
	ASSERT_NE(0, TAKE("k"));
	EXPECT_EQ(ETIMEDOUT, stop_until_it_ends(SPAWN(_exit(-LEASE("k", .lease.wait_ms = SECOND)))));
	EXPECT_EQ(ETIMEDOUT, stop_until_it_ends(SPAWN(
		struct kcache_op ops[] = {
			*MAKE_OP(STAT, "k"), *MAKE_OP(LEASE, "k", .lease = { HOUR, SECOND, 0 }),
		};

		if (run_batch(cache.fd, ops, 2) == 1)
			run_batch(cache.fd, ops + 1, 1);
		_exit(-ops[1].reply.result))));
}

TEST_F(leases, a_stop_does_not_end_a_wait_for_events)
{
	struct kcache_subscription all = { .causes = KCACHE_CAUSE_ALL, .databases = 1 };
	pid_t reader, writer;

	ASSERT_LT(0, call(cache.fd, KCACHE_IOC_SUBSCRIBE, &all));
	reader = SPAWN(char events[KCACHE_EVENT_MAX];

		       _exit(read(cache.fd, events, sizeof(events)) < 0 ? errno : 0));
	writer = SPAWN(sleep_ms(SECOND); SET("k", "value"));
	EXPECT_EQ(0, stop_until_it_ends(reader));
	EXPECT_EQ(0, join(writer));
}

TEST_F(leases, a_wait_ends_at_its_time_or_a_signal)
{
	pid_t waiter;

	ASSERT_NE(0, TAKE("k", .lease.hold_ms = KCACHE_TTL_MAX));
	EXPECT_EQ(0, join(SPAWN(int64_t start = now_ms();

				EXPECT_EQ(-ETIMEDOUT, LEASE("k", .lease.wait_ms = 50));
				EXPECT_LE(start + 50, now_ms()))));
	catch_signal(SIGUSR1);
	waiter = spawn_waiter();
	kill(waiter, SIGUSR1);
	EXPECT_EQ(EINTR, join(waiter));
	waiter = spawn_waiter();
	kill(waiter, SIGKILL);
	EXPECT_EQ(128 + SIGKILL, join(waiter));
	EXPECT_EQ(0, counter("lease_waiters"));
	EXPECT_EQ(1, counter("leases"));
}

TEST_F(leases, one_caller_refreshes_while_the_others_read)
{
	uint64_t token;

	ASSERT_EQ(0, SET("k", "old"));
	EXPECT_EQ(3, LEASE("k", .lease.refresh_ms = KCACHE_TTL_MAX));
	EXPECT_EQ(0, reply.token);
	ASSERT_EQ(0, SET("k", "old", .ttl_ms = 2 * HOUR));
	EXPECT_EQ(3, LEASE("k", .lease.refresh_ms = HOUR));
	EXPECT_EQ(0, reply.token);
	EXPECT_EQ(3, LEASE("k", .lease.refresh_ms = 2 * HOUR));
	token = reply.token;
	ASSERT_NE(0, token);
	EXPECT_EQ(0, join(SPAWN(EXPECT_EQ(3, LEASE("k", .lease = { HOUR, HOUR, 2 * HOUR }));
				EXPECT_EQ(0, reply.token))));
	EXPECT_EQ(0, FILL("k", "new", token));
	EXPECT_TRUE(HOLDS("k", "new"));
}

TEST_F(leases, a_refresh_outlasts_the_old_value_but_not_its_deletion)
{
	uint64_t token;

	ASSERT_EQ(0, SET("k", "old", .ttl_ms = HOUR));
	ASSERT_EQ(3, LEASE("k", .lease.refresh_ms = HOUR));
	token = reply.token;
	ASSERT_EQ(0, OP(RENAME, "k", VALUE("elsewhere")));
	EXPECT_EQ(-ENOLCK, FILL("k", "stale", token));

	ASSERT_EQ(0, SET("k", "old", .ttl_ms = 200));
	ASSERT_NE(-ETIMEDOUT, LEASE("k", .lease.refresh_ms = HOUR));
	token = reply.token;
	ASSERT_TRUE(EVENTUALLY(counter("expired_keys") == 1));
	EXPECT_EQ(0, FILL("k", "new", token));
}

TEST_F(leases, their_number_is_bounded)
{
	int other = open_cache(cache.name, O_RDWR);

	for (int i = 0; i < KCACHE_LEASES_MAX; i++) {
		ASSERT_EQ(-ENOENT, LEASE_ON(other, numbered("k", i)));
	}
	EXPECT_EQ(KCACHE_LEASES_MAX, counter("leases"));
	EXPECT_EQ(-EUSERS, LEASE("one more"));
	ASSERT_EQ(0, SET("present", "v", .ttl_ms = HOUR));
	EXPECT_EQ(1, LEASE("present", .lease.refresh_ms = HOUR));
	close(other);
	EXPECT_EQ(0, counter("leases"));
	EXPECT_NE(0, TAKE("one more"));
}

TEST_F(leases, overrun_ones_do_not_use_up_the_number)
{
	for (int i = 0; i < KCACHE_LEASES_MAX; i++) {
		ASSERT_NE(0, TAKE(numbered("k", i), .lease.hold_ms = 1));
	}
	sleep_ms(2);
	EXPECT_NE(0, TAKE("one more"));
}

TEST_F(leases, they_pin_no_memory_beyond_the_limit)
{
	char prefix[4000] = "";
	int taken = 0;

	memset(prefix, 'p', sizeof(prefix) - 1);
	ASSERT_EQ(0, limit("1mb", "noeviction"));
	while (TAKE(numbered(prefix, taken)))
		taken++;
	EXPECT_LT(0, taken);
	EXPECT_LE(taken * (int)sizeof(prefix), counter("used_memory"));
	EXPECT_GE(MiB, counter("used_memory_peak"));
}

TEST_HARNESS_MAIN
