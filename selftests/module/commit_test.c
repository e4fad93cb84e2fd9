// SPDX-License-Identifier: GPL-2.0
/* Transactions, and the swap of two databases: what they do, and what they refuse. */
#include "commit.h"
#include "policies.h"

CACHE_FIXTURE(txn);

TEST_F(txn, every_kind_of_write_takes_effect)
{
	struct bytes long_key = pattern(KCACHE_KEY_MAX, 1), large = pattern(70001, 2);

	ASSERT_EQ(0, SET("same", "1") | SET("grows", "1") | SET("gone", large) | SET("timed", "1") |
		     SET("ends", "1") | SET("stays", "1", .ttl_ms = HOUR) |
		     SET("keeps", "1", .ttl_ms = HOUR) | SET("late", "1"));
	ASSERT_EQ(0, COMMIT(PUT("same", "2"), PUT("grows", large), PUT(long_key, ""),
			    PUT("same", "elsewhere", .db = 5, .ttl_ms = HOUR), STEP(DEL, "gone"),
			    STEP(EXPIRE, "timed", .ttl_ms = HOUR), STEP(EXPIRE, "ends", .ttl_ms = 0),
			    STEP(PERSIST, "stays"), PUT("keeps", "22", .flags = KCACHE_F_KEEP_TTL),
			    PUT("late", "2", .flags = KCACHE_F_ABSTIME, .ttl_ms = 1),
			    STEP(DEL, "none", .db = 6), STEP(EXPIRE, "none", .ttl_ms = HOUR),
			    STEP(PERSIST, "none", .db = 5)));
	EXPECT_TRUE(HOLDS("same", "2") && HOLDS("grows", large) && HOLDS(long_key, ""));
	EXPECT_TRUE(EXISTS("same", .db = 5) && reply.size == 9 && reply.ttl_ms > HOUR / 2);
	EXPECT_FALSE(EXISTS("gone") || EXISTS("ends") || EXISTS("late") || EXISTS("none"));
	EXPECT_TRUE(HOLDS("timed", "1") && reply.ttl_ms > HOUR / 2);
	EXPECT_TRUE(HOLDS("stays", "1") && reply.ttl_ms == KCACHE_NO_TTL);
	EXPECT_TRUE(HOLDS("keeps", "22") && reply.ttl_ms > HOUR / 2);
	EXPECT_EQ(7, counter("keys"));
	EXPECT_EQ(0, commit(cache.fd, NULL, 0));
}

TEST_F(txn, an_unmet_condition_stops_every_write)
{
	uint64_t version, other;

	ASSERT_EQ(0, SET("a", "1") | SET("b", "1") | SET("dead", "1", .ttl_ms = 1));
	version = VERSION_OF("a");
	other = VERSION_OF("b");
	sleep_ms(3);
#define TRY(step)	COMMIT(STEP(FLUSH, "", .db = 1), PUT("b", "2"), step, PUT("c", "2"), \
			       STEP(SWAP, "", .other_db = 2))
	EXPECT_EQ(-ECANCELED, TRY(STEP(STAT, "a", AT(other))));
	EXPECT_EQ(-ECANCELED, TRY(STEP(STAT, "a", AT(0))));
	EXPECT_EQ(-ECANCELED, TRY(STEP(STAT, "a", AT(version), .db = 3)));
	EXPECT_EQ(-ECANCELED, TRY(PUT("a", "2", AT(other))));
	EXPECT_EQ(-ECANCELED, TRY(STEP(DEL, "a", AT(other))));
	EXPECT_EQ(-ECANCELED, TRY(STEP(EXPIRE, "a", AT(other))));
	EXPECT_EQ(-ECANCELED, TRY(STEP(PERSIST, "a", AT(other))));
	EXPECT_EQ(-EEXIST, TRY(PUT("a", "2", .flags = KCACHE_F_NX)));
	EXPECT_EQ(-ENOENT, TRY(PUT("dead", "2", .flags = KCACHE_F_XX)));
	EXPECT_EQ(version, VERSION_OF("a"));
	EXPECT_EQ(other, VERSION_OF("b"));
	EXPECT_EQ(2, counter("keys"));

	EXPECT_EQ(0, COMMIT(PUT("a", "2", AT(version)), STEP(STAT, "dead", AT(0)),
			    STEP(STAT, "a", AT(0), .db = 3), PUT("b", "2", .flags = KCACHE_F_XX),
			    PUT("c", "2", .flags = KCACHE_F_NX)));
	EXPECT_TRUE(HOLDS("a", "2") && reply.version != version);
	EXPECT_TRUE(HOLDS("b", "2") && HOLDS("c", "2"));
}

TEST_F(txn, a_bad_operation_stops_every_write)
{
	struct bytes long_key = pattern(100, 1);
	struct kcache_op bad_key = PUT(long_key, "1");
	const struct {
		struct kcache_op op;
		int err;
	} cases[] = {
		{ STEP(GET, "k"), -EOPNOTSUPP },
		{ STEP(INCR, "k"), -EOPNOTSUPP },
		{ STEP(STAT, "k", .opcode = 0), -EOPNOTSUPP },
		{ STEP(STAT, "k", .opcode = UINT8_MAX), -EOPNOTSUPP },
		{ STEP(STAT, "k"), -EINVAL },
		{ PUT("k", "1", .flags = KCACHE_F_GET), -EINVAL },
		{ STEP(EXPIRE, "k", .flags = KCACHE_F_NX), -EINVAL },
		{ STEP(DEL, "k", .version = 1), -EINVAL },
		{ STEP(DEL, "first"), -EINVAL },
		{ STEP(STAT, long_key, AT(0)), -EINVAL },
		{ STEP(FLUSH, ""), -EINVAL },
		{ STEP(SWAP, "", .other_db = 1), -EINVAL },
		{ STEP(SWAP, "", .other_db = KCACHE_DATABASES), -ECHRNG },
		{ PUT("k", "1", .db = KCACHE_DATABASES), -ECHRNG },
		{ PUT("k", "1", .ttl_ms = 0), -ETIME },
		{ PUT(pattern(KCACHE_KEY_MAX + 1, 1), "1"), -ENAMETOOLONG },
		{ STEP(SET, "k", .value_len = KCACHE_VALUE_MAX + 1), -EMSGSIZE },
		{ STEP(SET, "k", .value = 1, .value_len = 1), -EFAULT },
		{ STEP(SET, "k", .value = 1, .value_len = 70001), -EFAULT },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		EXPECT_EQ(cases[i].err,
			  COMMIT(PUT("first", pattern(9000, 2)), cases[i].op, PUT(long_key, "1")))
			TH_LOG("case %zu", i);
	}
	bad_key.key_addr = 1;
	EXPECT_EQ(-EFAULT, COMMIT(PUT("first", "1"), bad_key));
	EXPECT_EQ(-EFAULT, commit(cache.fd, NULL, UINT32_MAX));
	EXPECT_EQ(0, counter("keys"));
}

TEST_F(txn, operations_may_be_of_a_later_size)
{
	struct {
		struct kcache_op op;
		uint64_t future;
	} grown[] = { { PUT("a", "1"), 0 }, { PUT("b", "1"), 1 } };
	struct kcache_batch batch = { (uintptr_t)grown, 2, sizeof(*grown) };

	EXPECT_EQ(-E2BIG, call(cache.fd, KCACHE_IOC_COMMIT, &batch));
	EXPECT_FALSE(EXISTS("a"));
	grown[1].future = 0;
	EXPECT_EQ(0, call(cache.fd, KCACHE_IOC_COMMIT, &batch));
	EXPECT_TRUE(HOLDS("a", "1") && HOLDS("b", "1"));
}

TEST_F(txn, conditions_alone_are_a_read)
{
	int reader = open_cache(cache.name, O_RDONLY), follower = open_cache(cache.name, O_RDWR);
	struct kcache_follow follow = { .fresh_ms = HOUR, .flags = KCACHE_FOLLOW_REPLICA };
	struct kcache_op holds_still;

	ASSERT_EQ(0, SET("a", "1"));
	holds_still = STEP(STAT, "a", AT(reply.version));
	EXPECT_EQ(0, COMMIT_ON(reader, holds_still, STEP(STAT, "a", AT(0), .db = 1)));
	EXPECT_EQ(0, counter("keyspace_hits") + counter("keyspace_misses"));
	EXPECT_EQ(-EACCES, COMMIT_ON(reader, holds_still, STEP(DEL, "b")));
	EXPECT_EQ(-EACCES, COMMIT_ON(reader, STEP(SWAP, "", .other_db = 1)));
	EXPECT_EQ(-EACCES, OP_ON(reader, SWAP, "", .other_db = 1));

	ASSERT_EQ(0, call(follower, KCACHE_IOC_FOLLOW, &follow));
	EXPECT_EQ(0, COMMIT(holds_still));
	EXPECT_EQ(-EROFS, COMMIT(holds_still, STEP(DEL, "b")));
	EXPECT_EQ(-EROFS, OP(SWAP, "", .other_db = 1));
	follow.fresh_ms = 0;
	ASSERT_EQ(0, call(follower, KCACHE_IOC_FOLLOW, &follow));
	EXPECT_EQ(-ESTALE, COMMIT(holds_still));
	EXPECT_EQ(0, COMMIT_ON(follower, holds_still, PUT("b", "1")));

	ASSERT_EQ(0, destroy_cache(cache.name));
	EXPECT_EQ(-ENODEV, COMMIT(holds_still));
}

static bool is_disposable(const char *key)
{
	return !OP(STAT, key, .flags = KCACHE_F_MARKS) && reply.marks & KCACHE_MARK_DISPOSABLE;
}

TEST_F(txn, no_set_makes_a_kept_key_disposable)
{
	const uint32_t mark = KCACHE_F_DISPOSABLE;

	ASSERT_EQ(0, SET("kept", "1") | SET("stays", "1", .flags = mark) |
		     SET("saved", "1", .flags = mark));
	ASSERT_EQ(0, COMMIT(PUT("kept", "2", .flags = mark), PUT("stays", "2", .flags = mark),
			    PUT("saved", "2"), PUT("new", "2", .flags = mark)));
	EXPECT_TRUE(is_disposable("stays") && is_disposable("new"));
	EXPECT_FALSE(is_disposable("kept") || is_disposable("saved"));
}

TEST_F(txn, flushes_come_first_and_swaps_last)
{
	struct keys old = KEYS("old", 600, .size = 10), new = KEYS("new", 1000, .size = 10);
	struct kcache_op *ops = sets_of(new);

	ASSERT_EQ(old.count, store(old));
	ASSERT_EQ(0, SET("a", "1", .ttl_ms = HOUR) | SET("other", "1", .db = 1));
	ops[-2] = STEP(FLUSH, "");
	ops[-1] = PUT("a", "2", .version = VERSION_OF("a"),
		      .flags = KCACHE_F_IF_VERSION | KCACHE_F_KEEP_TTL);
	ops[new.count] = STEP(SWAP, "", .other_db = 1);
	ops[new.count + 1] = STEP(SWAP, "", .db = 1, .other_db = 2);
	ASSERT_EQ(0, commit(cache.fd, ops - 2, new.count + 4));

	new.db = 2;
	EXPECT_EQ(new.count, intact(new));
	EXPECT_TRUE(EXISTS("a", .db = 2) && reply.ttl_ms == KCACHE_NO_TTL);
	EXPECT_TRUE(HOLDS("other", "1"));
	EXPECT_STREQ("0 1 0\n2 1001 0\n", report(KCACHE_REPORT_DATABASES));

	EXPECT_EQ(0, COMMIT(STEP(FLUSH, "", .flags = KCACHE_F_ALL | KCACHE_F_ASYNC),
			    STEP(DEL, "other"), PUT("a", "3", .db = 3)));
	EXPECT_STREQ("3 1 0\n", report(KCACHE_REPORT_DATABASES));
}

TEST_F(txn, a_swap_exchanges_keys_with_all_they_have)
{
	struct keys many = KEYS("k", 2000, .size = 10, .db = 3);
	uint64_t version;

	ASSERT_EQ(many.count, store(many));
	ASSERT_EQ(0, SET("k", "zero", .ttl_ms = HOUR));
	version = reply.version;
	ASSERT_EQ(0, OP(SWAP, "", .other_db = 3));
	many.db = 0;
	EXPECT_EQ(many.count, intact(many));
	EXPECT_TRUE(VERSION_OF("k", .db = 3) == version && reply.ttl_ms > HOUR / 2);
	EXPECT_FALSE(EXISTS("k"));

	EXPECT_EQ(0, OP(SWAP, "", .db = 3, .other_db = 15));
	EXPECT_EQ(0, OP(SWAP, "", .db = 7, .other_db = 8));
	EXPECT_EQ(0, OP(SWAP, "", .db = 15, .other_db = 15));
	EXPECT_EQ(-ECHRNG, OP(SWAP, "", .other_db = 1ULL << 32));
	EXPECT_STREQ("0 2000 0\n15 1 1\n", report(KCACHE_REPORT_DATABASES));

	ASSERT_EQ(0, OP(EXPIRE, "k", .db = 15, .ttl_ms = 200) | OP(SWAP, "", .db = 15, .other_db = 4));
	EXPECT_TRUE(EVENTUALLY(counter("expired_keys") == 1));
}

/* Start a child that exchanges all databases in pairs and back for a while, and then sets the flag. */
static volatile bool *keep_swapping(void)
{
	volatile bool *done = shared_memory(sizeof(*done));
	struct kcache_op swaps[KCACHE_DATABASES / 2];
	const int64_t end = now_ms() + SECOND;

	for (size_t i = 0; i < ARRAY_SIZE(swaps); i++)
		swaps[i] = STEP(SWAP, "", .db = 2 * i, .other_db = 2 * i + 1);
	SPAWN(int err = 0;

	      for (int i = 0; !err && (i % 2 || now_ms() < end); i++)
		      err = commit(cache.fd, swaps, ARRAY_SIZE(swaps));
	      *done = true;
	      _exit(-err));
	return done;
}

TEST_F(txn, swaps_do_not_stop_active_expiry)
{
	ASSERT_EQ(0, configure("hz", "500"));
	ASSERT_EQ(0, SET("k", "v", .ttl_ms = HOUR));
	keep_swapping();
	ASSERT_EQ(0, join_all());
	ASSERT_EQ(0, OP(EXPIRE, "k", .ttl_ms = 1));
	EXPECT_TRUE(EVENTUALLY(counter("expired_keys") == 1));
}

TEST_F(txn, swaps_hide_no_key_from_the_counts)
{
	ASSERT_EQ(0, SET("k", "v") | SET("k", "v", .db = 1));
	for (volatile bool *done = keep_swapping(); !*done;) {
		ASSERT_STREQ("0 1 0\n1 1 0\n", report(KCACHE_REPORT_DATABASES));
		ASSERT_NE(NULL, strstr(report(KCACHE_REPORT_STATS), "\nkeys 2\n"));
	}
	EXPECT_EQ(0, join_all());
}

TEST_F(txn, swaps_hide_no_victim_from_a_writer)
{
	struct keys keys = KEYS("k", KEYS_BATCH, .size = 1000, .flags = KCACHE_F_DISPOSABLE);

	ASSERT_EQ(0, configure("maxmemory", "512kb"));
	for (volatile bool *done = keep_swapping(); !*done; keys.first += keys.count) {
		ASSERT_EQ(keys.count, store(keys));
	}
	EXPECT_EQ(0, join_all());
}

TEST_F(txn, identities_move_with_a_swap_and_end_with_a_flush)
{
	int reader = open_cache(cache.name, O_RDONLY);
	struct kcache_identities before = {}, after = {};

	ASSERT_EQ(0, call(reader, KCACHE_IOC_IDENTITIES, &before));
	ASSERT_EQ(0, OP(SWAP, "", .other_db = 3) | OP(SWAP, "", .other_db = 0) | OP(FLUSH, ""));
	ASSERT_EQ(0, call(reader, KCACHE_IOC_IDENTITIES, &after));
	EXPECT_EQ(before.swaps + 1, after.swaps);
	EXPECT_EQ(before.identity[0], after.identity[3]);
	EXPECT_EQ(before.identity[1], after.identity[1]);
	for (int db = 0; db < KCACHE_DATABASES; db++)
		EXPECT_NE(before.identity[db], after.identity[0]);
	EXPECT_EQ(-EFAULT, call(reader, KCACHE_IOC_IDENTITIES, NULL));
}

static int subscribe_to(uint32_t databases, uint32_t causes)
{
	struct kcache_subscription wanted = { .causes = causes, .databases = databases };
	int fd = open_cache(cache.name, O_RDONLY | O_NONBLOCK);

	return call(fd, KCACHE_IOC_SUBSCRIBE, &wanted) > 0 ? fd : -1;
}

/* The causes of the events that wait. */
static unsigned int causes_at(int fd)
{
	uint64_t events[64];
	ssize_t len = read(fd, events, sizeof(events));
	const struct kcache_event *event;
	unsigned int causes = 0;

	for (ssize_t at = 0; at < len; at += event->size) {
		event = (void *)events + at;
		causes |= event->cause;
	}
	return causes;
}

TEST_F(txn, the_feed_hears_of_each_write_and_of_a_swap)
{
	int all = subscribe_to(0xffff, KCACHE_CAUSE_ALL), first = subscribe_to(2, KCACHE_CAUSE_DEL);
	int third = subscribe_to(8, KCACHE_CAUSE_ALL);

	ASSERT_EQ(0, COMMIT(PUT("a", "1"), PUT("b", "1")));
	EXPECT_EQ(KCACHE_CAUSE_SET, causes_at(all));
	EXPECT_EQ(-ECANCELED, COMMIT(STEP(DEL, "a"), STEP(DEL, "b", AT(0))));
	EXPECT_EQ(0, causes_at(all));
	ASSERT_EQ(0, COMMIT(STEP(DEL, "a"), STEP(EXPIRE, "b", .ttl_ms = HOUR)));
	EXPECT_EQ(KCACHE_CAUSE_DEL | KCACHE_CAUSE_TTL, causes_at(all));
	ASSERT_EQ(0, COMMIT(STEP(FLUSH, ""), PUT("a", "1")));
	EXPECT_EQ(KCACHE_CAUSE_FLUSH | KCACHE_CAUSE_SET, causes_at(all));

	for (int round = 0; round < 2; round++) {
		ASSERT_EQ(0, OP(SWAP, "", .other_db = 1));
		EXPECT_EQ(KCACHE_CAUSE_OVERFLOW, causes_at(all));
		EXPECT_EQ(KCACHE_CAUSE_OVERFLOW, causes_at(first));
	}
	EXPECT_EQ(0, causes_at(third));
	EXPECT_EQ(0, counter("feed_overflows"));
}

static uint64_t take_lease(int db)
{
	char buf[8];

	OP(LEASE, "k", BUF(buf, sizeof(buf)), .lease.hold_ms = HOUR, .db = db);
	return reply.token;
}

static int fill_lease(int db, uint64_t token)
{
	return SET("k", "1", .flags = KCACHE_F_LEASE, .version = token, .db = db);
}

TEST_F(txn, writes_and_swaps_void_leases)
{
	uint64_t tokens[6];

	for (int db = 0; db < 6; db++)
		tokens[db] = take_lease(db);
	ASSERT_EQ(0, OP(SWAP, "", .other_db = 1));
	ASSERT_EQ(0, COMMIT(PUT("k", "2", .db = 2), STEP(DEL, "k", .db = 3),
			    STEP(STAT, "k", AT(0), .db = 4)));
	for (int db = 0; db < 6; db++)
		EXPECT_EQ(db < 4 ? -ENOLCK : 0, fill_lease(db, tokens[db]));
}

TEST_F(txn, a_full_cache_takes_what_needs_no_memory)
{
	struct keys keys = KEYS("k", 0, .size = 100), rewritten;
	struct kcache_op *ops;

	ASSERT_EQ(0, limit("1mb", "noeviction"));
	keys = fill(keys);
	rewritten = slice(keys, 0, KCACHE_ATOMIC_MAX - 3);
	ops = sets_of(rewritten);
	for (long i = 0; i < rewritten.count; i++)
		ops[i].ttl_ms = HOUR;
	ops[-1] = PUT("new", pattern(3000, 1));
	EXPECT_EQ(-ENOSPC, commit(cache.fd, ops - 1, rewritten.count + 1));
	ops[-2] = STEP(STAT, numbered("k", 2000), AT(0));
	EXPECT_EQ(-ECANCELED, commit(cache.fd, ops - 2, rewritten.count + 2));
	EXPECT_EQ(0, counter("expires"));

	ops[-1] = PUT("new", pattern(9000, 1), .flags = KCACHE_F_ABSTIME, .ttl_ms = 1);
	ops[-2] = STEP(EXPIRE, numbered("k", 2000), .ttl_ms = HOUR);
	ops[-3] = STEP(DEL, numbered("k", 2001));
	EXPECT_EQ(0, commit(cache.fd, ops - 3, KCACHE_ATOMIC_MAX));
	EXPECT_EQ(rewritten.count + 1, counter("expires"));
	EXPECT_EQ(keys.count - 1, intact(keys));

	ops = sets_of(keys);
	for (long i = 0; i < keys.count; i++)
		ops[i] = STEP(DEL, numbered("k", i));
	EXPECT_EQ(0, commit(cache.fd, ops, keys.count));
	EXPECT_EQ(0, counter("keys"));
}

/* The deadlines sweep across the commit, so that some fall between a key's test and its write. */
TEST_F(txn, a_key_that_expires_between_pieces_does_not_come_back_for_ever)
{
	const long count = 3L * KCACHE_ATOMIC_MAX;
	struct kcache_op *ops = sets_of(KEYS("k", count));

	for (long i = 0; i < count; i++)
		ops[i] = STEP(STAT, numbered("k", i), AT(0));
	ops[KCACHE_ATOMIC_MAX] = PUT("brief", "2", .flags = KCACHE_F_XX | KCACHE_F_KEEP_TTL);
	for (int64_t ttl_ms = 1; ttl_ms < 100; ttl_ms += 1 + ttl_ms / 2) {
		int err;

		ASSERT_EQ(0, SET("brief", "1", .ttl_ms = ttl_ms));
		err = commit(cache.fd, ops, count);
		EXPECT_TRUE(!err || err == -ENOENT);
		EXPECT_TRUE(!EXISTS("brief") || reply.ttl_ms != KCACHE_NO_TTL);
	}
}

TEST_F(txn, making_room_spares_the_keys_that_are_named)
{
	struct keys named = KEYS("named", 100, .size = 100, .ttl_ms = HOUR);
	struct keys new = KEYS("new", 500, .size = 300);
	struct kcache_op *ops = sets_of(KEYS("new", new.count + named.count, .size = 300));

	ASSERT_EQ(0, limit("1mb", "noeviction"));
	ASSERT_EQ(named.count, store(named));
	fill(KEYS("k", 0, .size = 100, .ttl_ms = 2 * HOUR));
	ASSERT_EQ(0, limit("1100kb", "volatile-ttl"));
	for (long i = 0; i < named.count; i++)
		ops[new.count + i] = STEP(STAT, numbered("named", i),
					  AT(VERSION_OF(numbered("named", i))));
	EXPECT_EQ(0, commit(cache.fd, ops, new.count + named.count));
	EXPECT_LT(0, counter("evicted_keys"));
	EXPECT_EQ(new.count + named.count, intact(new) + intact(named));
}

TEST_F(txn, one_that_cannot_fit_evicts_nothing)
{
	struct keys old = KEYS("old", 1000, .size = 100);

	ASSERT_EQ(0, limit("1mb", "allkeys-lru"));
	ASSERT_EQ(old.count, store(old));
	EXPECT_EQ(-EFBIG, commit_keys(KEYS("k", 4, .size = 300 * KiB)));
	EXPECT_EQ(-EFBIG, commit_keys(KEYS("k", 1000, .size = 2000)));
	EXPECT_EQ(-EFBIG, commit_keys(KEYS("k", 10000, .size = 100)));
	EXPECT_EQ(old.count, intact(old));
	EXPECT_EQ(3, counter("rejected_writes"));
}

TEST_HARNESS_MAIN
