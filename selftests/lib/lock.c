// SPDX-License-Identifier: GPL-2.0
/* Locks: who holds one, what frees it, and what does not. */
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "handle.h"

static struct kcache *handle;
static struct kcache_lock *lock;

FIXTURE(locks) {};

FIXTURE_SETUP(locks)
{
	cache_setup(_metadata);
	handle = OPEN();
}

FIXTURE_TEARDOWN(locks)
{
	cache_teardown(_metadata);
}

#define LOCK(wait_ms)	kcache_lock(handle, S("name"), wait_ms, KCACHE_FOREVER, &lock)
/* A child that exits with the errno of taking the lock. */
#define TAKER(wait_ms)	SPAWN(_exit(-LOCK(wait_ms)))

static bool is_held(void)
{
	return join(TAKER(0)) == ETIMEDOUT;
}

/* A taker sleeps only in poll(). Its wchan would say so, but is always 0 on Linux 5.10. */
static bool sleeps(pid_t child)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/stat", child);
	return EVENTUALLY(strstr(read_file(path), ") S "));
}

static struct {
	long sum;
	uint64_t last_token;
} *guarded;

static void *add_under_lock(void *unused)
{
	for (int i = 0; i < 100; i++) {
		struct kcache_lock *own;
		long sum;

		if (kcache_lock(handle, S("name"), KCACHE_FOREVER, KCACHE_FOREVER, &own) ||
		    kcache_lock_token(own) <= guarded->last_token)
			abort();
		guarded->last_token = kcache_lock_token(own);
		sum = LOAD(guarded->sum);
		sched_yield();
		guarded->sum = sum + 1;
		if (kcache_unlock(own))
			abort();
	}
	return unused;
}

TEST_F(locks, threads_and_processes_exclude_each_other_with_growing_tokens)
{
	guarded = shared_memory(sizeof(*guarded));
	for (int i = 0; i < 3; i++)
		SPAWN(run_threads(3, add_under_lock, NULL));
	EXPECT_EQ(0, join_all());
	EXPECT_EQ(900, guarded->sum);
}

/* The shared inode's times are no date of the boot: starting a virtual machine updates them. */
TEST_F(locks, tokens_ignore_the_times_of_anonymous_files)
{
	const struct timespec tomorrow = { .tv_sec = time(NULL) + 24 * 3600 };
	int64_t start = now_ms();
	struct stat before;
	uint64_t first;

	ASSERT_EQ(0, LOCK(0) ?: fstat(kcache_lock_fd(lock), &before));
	first = kcache_lock_token(lock);
	if (futimens(kcache_lock_fd(lock), (struct timespec []){ tomorrow, tomorrow }))
		SKIP(return, "this kernel does not let them be set");
	ASSERT_EQ(0, kcache_unlock(lock) ?: LOCK(0));
	EXPECT_GE(now_ms() - start + SECOND, (kcache_lock_token(lock) - first) / 1000000);
	futimens(kcache_lock_fd(lock), (struct timespec []){ before.st_atim, before.st_mtim });
}

TEST_F(locks, the_last_holders_death_frees_it)
{
	pid_t *heir = shared_memory(sizeof(*heir)), waiter;

	EXPECT_EQ(0, join(SPAWN(EXPECT_EQ(0, LOCK(0));
				pid_t forked = SPAWN(pause());

				*heir = forked)));
	EXPECT_TRUE(is_held());
	waiter = TAKER(KCACHE_FOREVER);
	EXPECT_TRUE(sleeps(waiter));
	kill(*heir, SIGKILL);
	EXPECT_EQ(0, join(waiter));
}

TEST_F(locks, a_child_drops_only_its_share_and_the_taker_all)
{
	pid_t waiter;

	ASSERT_EQ(0, LOCK(0));
	EXPECT_EQ(0, join(SPAWN(_exit(-kcache_unlock(lock)))));
	waiter = TAKER(KCACHE_FOREVER);
	EXPECT_TRUE(sleeps(waiter));
	EXPECT_EQ(0, kcache_unlock(lock));
	EXPECT_EQ(0, join(waiter));
}

TEST_F(locks, nothing_that_happens_to_keys_touches_it)
{
	fill_up();
	ASSERT_EQ(0, configure("maxmemory", "1mb"));
	ASSERT_EQ(0, LOCK(0));
	EXPECT_FALSE(EXISTS("name"));
	ASSERT_EQ(0, configure("maxmemory_policy", "allkeys-lru"));
	store(KEYS("more", 3000, .size = 1000));
	EXPECT_EQ(0, SET("name", "value"));
	EXPECT_EQ(0, OP(DEL, "name"));
	EXPECT_EQ(0, kcache_flush(handle, KCACHE_F_ALL));
	kcache_close(handle);
	handle = OPEN();
	EXPECT_TRUE(is_held());
	EXPECT_EQ(INT64_MAX, kcache_lock_held(lock));
	handle = OPEN(.db = 1);
	EXPECT_FALSE(is_held());
}

TEST_F(locks, taking_ones_own_is_a_deadlock_but_polling_for_it_is_not)
{
	struct pollfd until_free = { .events = POLLIN };
	struct kcache_lock *first, *second;

	ASSERT_EQ(0, LOCK(0));
	first = lock;
	EXPECT_EQ(-EDEADLK, LOCK(KCACHE_FOREVER));
	EXPECT_EQ(NULL, lock);
	handle = OPEN();
	EXPECT_EQ(-EDEADLK, LOCK(0));
	EXPECT_EQ(-EDEADLK, kcache_lock_poll(first, KCACHE_FOREVER));

	ASSERT_EQ(0, kcache_lock_open(handle, S("name"), &second));
	until_free.fd = kcache_lock_fd(second);
	EXPECT_EQ(-EINPROGRESS, kcache_lock_poll(second, KCACHE_FOREVER));
	EXPECT_EQ(-ENOLCK, kcache_lock_held(second));
	EXPECT_EQ(0, poll(&until_free, 1, 0));
	EXPECT_EQ(0, kcache_unlock(first));
	EXPECT_EQ(1, poll(&until_free, 1, 0));
	EXPECT_EQ(0, kcache_lock_poll(second, KCACHE_FOREVER));
}

TEST_F(locks, a_time_out_frees_it_unless_it_is_renewed)
{
	pid_t waiter;

	ASSERT_EQ(0, kcache_lock(handle, S("name"), 0, HOUR, &lock));
	EXPECT_TRUE(kcache_lock_held(lock) > HOUR - PATIENCE && kcache_lock_held(lock) <= HOUR);
	EXPECT_EQ(0, kcache_lock_renew(lock, KCACHE_TTL_MAX));
	waiter = TAKER(KCACHE_FOREVER);
	EXPECT_TRUE(sleeps(waiter));
	EXPECT_EQ(0, kcache_lock_renew(lock, 20));
	EXPECT_EQ(0, join(waiter));
	EXPECT_EQ(-ENOLCK, kcache_lock_renew(lock, HOUR));
	EXPECT_EQ(-ENOLCK, kcache_unlock(lock));
}

TEST_F(locks, a_holder_that_timed_out_cannot_free_its_successor)
{
	struct kcache_lock *late;

	ASSERT_EQ(0, kcache_lock(handle, S("name"), 0, 1, &late));
	sleep_ms(2);
	ASSERT_EQ(0, LOCK(0));
	EXPECT_LT(kcache_lock_token(late), kcache_lock_token(lock));
	EXPECT_EQ(-ENOLCK, kcache_unlock(late));
	EXPECT_TRUE(is_held());
}

TEST_F(locks, a_wait_ends_at_its_time_a_handler_or_a_destroy_but_not_at_a_stop)
{
	int64_t start = now_ms();
	pid_t waiter;

	ASSERT_EQ(0, LOCK(0));
	EXPECT_EQ(ETIMEDOUT, join(TAKER(100)));
	EXPECT_LE(start + 100, now_ms());

	catch_signal(SIGUSR1);
	waiter = TAKER(HOUR);
	EXPECT_TRUE(sleeps(waiter));
	kill(waiter, SIGUSR1);
	EXPECT_EQ(EINTR, join(waiter));

	waiter = TAKER(HOUR);
	EXPECT_TRUE(sleeps(waiter));
	kill(waiter, SIGSTOP);
	ASSERT_EQ(waiter, waitpid(waiter, NULL, WUNTRACED));
	kill(waiter, SIGCONT);
	EXPECT_TRUE(sleeps(waiter));
	ASSERT_EQ(0, destroy_cache(cache.name));
	EXPECT_EQ(ENODEV, join(waiter));
	kcache_close(handle);
	close(cache.fd);
	EXPECT_EQ(-ENODEV, kcache_unlock(lock));
}

TEST_F(locks, bad_requests_are_refused)
{
	struct bytes name = pattern(KCACHE_KEY_MAX + 1, 1);
	int fd;

	EXPECT_EQ(-ENAMETOOLONG, kcache_lock_open(handle, name.data, name.len, &lock));
	EXPECT_EQ(-EFAULT, kcache_lock_open(handle, NULL, 1, &lock));
	EXPECT_EQ(-EACCES, kcache_lock_open(OPEN(.flags = KCACHE_OPEN_READ_ONLY), S("name"), &lock));
	EXPECT_EQ(-ECHRNG, call(cache.fd, KCACHE_IOC_OPEN_LOCK,
				&(struct kcache_lock_name){ .db = KCACHE_DATABASES }));
	EXPECT_EQ(-ETIME, LOCK(-1));
	EXPECT_EQ(-ETIME, kcache_lock(handle, S("name"), 0, 0, &lock));
	EXPECT_EQ(-ERANGE, kcache_lock(handle, S("name"), 0, KCACHE_TTL_MAX + 1, &lock));

	ASSERT_EQ(0, kcache_lock(handle, name.data, KCACHE_KEY_MAX, 0, KCACHE_FOREVER, &lock));
	fd = kcache_lock_fd(lock);
	EXPECT_EQ(FD_CLOEXEC, fcntl(fd, F_GETFD));
	EXPECT_EQ(-ENOTTY, OP_ON(fd, GET, "name"));
	EXPECT_EQ(-EOPNOTSUPP, call(fd, KCACHE_IOC_LOCK, &(struct kcache_lock_op){}));
	EXPECT_EQ(-EINVAL, call(fd, KCACHE_IOC_LOCK,
				&(struct kcache_lock_op){ KCACHE_LOCK_TAKE, .flags = 2, .hold_ms = 1 }));
	EXPECT_EQ(-EINVAL, call(fd, KCACHE_IOC_LOCK,
				&(struct kcache_lock_op){ KCACHE_LOCK_RELEASE, .hold_ms = 1 }));
}

TEST_F(locks, the_number_of_names_is_bounded)
{
	const struct rlimit room = { 2 * KCACHE_LOCKS_MAX, 2 * KCACHE_LOCKS_MAX };
	struct kcache_lock *more;

	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &room));
	for (int i = 0; i < KCACHE_LOCKS_MAX; i++) {
		ASSERT_EQ(0, kcache_lock(handle, &i, sizeof(i), 0, KCACHE_FOREVER, &lock));
	}
	EXPECT_EQ(-EUSERS, kcache_lock_open(handle, S("one more"), &more));
	EXPECT_EQ(0, kcache_lock_open(handle, &(int){ 0 }, sizeof(int), &more));
	EXPECT_EQ(0, kcache_unlock(lock));
	EXPECT_EQ(0, kcache_lock_open(handle, S("one more"), &more));
}

TEST_HARNESS_MAIN
