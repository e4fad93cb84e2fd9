// SPDX-License-Identifier: GPL-2.0
/* The limit holds, a full cache still works, and nothing is lost by surprise. */
#include "policies.h"
#include "scan.h"

CACHE_FIXTURE(memory);

TEST_F(memory, an_empty_cache_is_small)
{
	EXPECT_GT(256 * KiB, counter("used_memory"));
	ASSERT_EQ(0, configure("maxmemory", "0"));
	for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
		ASSERT_EQ(0, configure("maxmemory_policy", policies[i]));
		for (int db = 0; db < KCACHE_DATABASES; db++) {
			ASSERT_EQ(-ENOENT, OP(DEL, "k", .db = db));
		}
		EXPECT_GT(256 * KiB, counter("used_memory"))
			TH_LOG("%s", policies[i]);
	}
}

TEST_F(memory, all_comes_back_however_keys_go)
{
	struct keys keys = KEYS("k", 15000, .size = 40, .ttl_ms = HOUR);

	for (int way = 0; way < 4; way++) {
		keys.ttl_ms = way == 3 ? 200 : HOUR;
		ASSERT_EQ(keys.count, store(keys));
		if (way == 0) {
			ASSERT_EQ(keys.count, for_keys(cache.fd, KCACHE_OP_DEL, keys));
		}
		if (way == 1) {
			ASSERT_EQ(0, OP(DEL_PREFIX, "k"));
		}
		if (way == 2) {
			ASSERT_EQ(0, OP(FLUSH, "", .flags = KCACHE_F_ASYNC));
		}
		EXPECT_TRUE(EVENTUALLY(!counter("used_memory_dataset") &&
				       counter("used_memory") < 256 * KiB))
			TH_LOG("way %d leaves %jd bytes", way, counter("used_memory"));
	}
}

/* Four values fill a slab. The newest go first, while all the older page numbers are still taken. */
TEST_F(memory, the_records_of_page_numbers_come_back_in_any_order)
{
	const int64_t empty = counter("used_memory");
	struct keys keys = KEYS("k", 72, .size = 4032);

	ASSERT_EQ(keys.count, store(keys));
	for (long i = keys.count - 1; i >= 52;) {
		int64_t used = counter("used_memory");

		for (int in_slab = 0; in_slab < 4; in_slab++, i--)
			ASSERT_EQ(0, OP(DEL, numbered("k", i)));
		ASSERT_TRUE(getpagesize() > 4 * KiB || EVENTUALLY(counter("used_memory") < used));
	}
	ASSERT_EQ(0, OP(FLUSH, ""));
	EXPECT_TRUE(EVENTUALLY(counter("used_memory") <= empty));
}

TEST_F(memory, the_pages_of_a_replaced_value_serve_any_write_and_come_back)
{
	int64_t before;

	ASSERT_EQ(0, SET("k", "small"));
	before = counter("used_memory");
	for (int len = 68 * KiB; len > 4 * KiB; len -= 1001) {
		ASSERT_EQ(0, SET("k", pattern(len, len)));
		ASSERT_TRUE(HOLDS("k", pattern(len, len)));
	}
	ASSERT_EQ(0, SET("k", "small"));
	EXPECT_TRUE(EVENTUALLY(counter("used_memory") <= before));

	ASSERT_EQ(0, limit("1mb", "noeviction"));
	ASSERT_EQ(0, SET("k", pattern(64 * KiB, 1)));
	fill(KEYS("a", 0, .size = 2000));
	ASSERT_EQ(0, OP(DEL, "k"));
	EXPECT_LE(24, fill(KEYS("b", 0, .size = 2000)).count);
}

FIXTURE_VARIANT(full) {
	size_t size;
};

FIXTURE(full) {
	struct keys keys;
};

FIXTURE_VARIANT_ADD(full, tiny) { 8 };
FIXTURE_VARIANT_ADD(full, small) { 200 };
FIXTURE_VARIANT_ADD(full, largest_small) { 4032 };

FIXTURE_SETUP(full)
{
	cache_setup(_metadata);
	ASSERT_EQ(0, limit(variant->size < 100 ? "512kb" : "1mb", "noeviction"));
	self->keys = fill(KEYS("k", 0, .size = variant->size));
	ASSERT_EQ(-ENOSPC, reply.result);
	ASSERT_LT(100, self->keys.count);
	/* Use up the last few bytes too. */
	for (size_t size = 4000; size; size /= 2)
		fill(KEYS("crumb", 0, .size = size, .first = 10000 * size));
}

FIXTURE_TEARDOWN(full)
{
	EXPECT_LE(counter("used_memory_peak"), strtoll(setting("maxmemory"), NULL, 10));
	EXPECT_EQ(0, counter("evicted_keys"));
	cache_teardown(_metadata);
}

TEST_F(full, takes_a_ttl_on_every_key)
{
	struct keys keys = self->keys;

	keys.ttl_ms = HOUR;
	EXPECT_EQ(keys.count, for_keys(cache.fd, KCACHE_OP_EXPIRE, keys));
	EXPECT_EQ(keys.count, counter("expires"));
	EXPECT_EQ(keys.count, intact(keys));
	EXPECT_EQ(keys.count, for_keys(cache.fd, KCACHE_OP_PERSIST, self->keys));
}

TEST_F(full, takes_overwrites_of_the_same_size)
{
	struct keys keys = self->keys;
	struct bytes value = pattern(keys.size, 7);

	EXPECT_EQ(0, SET(numbered("k", 0), value));
	EXPECT_TRUE(HOLDS(numbered("k", 0), value));
	keys.ttl_ms = HOUR;
	for (int writer = 0; writer < 2; writer++)
		SPAWN(EXPECT_EQ(keys.count, store(keys)));
	EXPECT_EQ(0, join_all());
	EXPECT_EQ(keys.count, intact(keys));
}

TEST_F(full, takes_renames)
{
	struct bytes longest = pattern(KCACHE_KEY_MAX, 1);
	struct keys renamed = self->keys;
	char name[1 + KEY_DIGITS];

	EXPECT_EQ(0, OP(RENAME, numbered("k", 0), VALUE(longest)));
	EXPECT_EQ(0, OP(RENAME, longest, VALUE(numbered("k", 0))));
	renamed.prefix = "r";
	for (long i = 0; i < renamed.count; i++) {
		struct bytes target = { memcpy(name, numbered("r", i).data, sizeof(name)),
					sizeof(name) };

		ASSERT_EQ(0, OP(RENAME, numbered("k", i), VALUE(target)))
			TH_LOG("key %ld of %ld", i, renamed.count);
	}
	EXPECT_EQ(renamed.count, intact(renamed));
}

/* A longer name takes more memory, so it is a write like any other. */
TEST_F(full, refuses_a_longer_name_without_loss)
{
	struct bytes name = pattern(KCACHE_KEY_MAX, 1);
	long i;

	for (i = 0; !OP(RENAME, numbered("k", i), VALUE(name)); i++)
		name.len--;
	EXPECT_EQ(-ENOSPC, reply.result);
	EXPECT_LE(2, i);
	EXPECT_EQ(self->keys.count - i, intact(self->keys));
	EXPECT_EQ(0, OP(RENAME, numbered("k", i), VALUE("r00000000")));
}

TEST_F(full, takes_two_subscribers_even_over_a_lowered_limit)
{
	struct kcache_subscription all = { .causes = KCACHE_CAUSE_ALL, .databases = 1 };
	struct bytes name = pattern(KCACHE_KEY_MAX, 1);

	/* Renames must not use up what is kept for subscribers. */
	for (long i = 0; !OP(RENAME, numbered("k", i), VALUE(name)); i++)
		name.len--;
	for (int lowered = 0; lowered < 2; lowered++) {
		int journal = open_cache(cache.name, O_RDWR), watcher = open_cache(cache.name, O_RDONLY);
		char *maxmemory = strdup(setting("maxmemory"));

		ASSERT_EQ(0, configure("maxmemory", lowered ? "300kb" : maxmemory));
		EXPECT_LE(KCACHE_RING_MIN, call(journal, KCACHE_IOC_SUBSCRIBE, &all));
		EXPECT_LE(KCACHE_RING_MIN, call(watcher, KCACHE_IOC_SUBSCRIBE, &all));
		ASSERT_EQ(0, configure("maxmemory", maxmemory));
		close(journal);
		close(watcher);
		free(maxmemory);
		fill(KEYS("again", 0, .size = 100));
	}
}

TEST_F(full, keeps_the_old_value_when_it_refuses)
{
	struct bytes key = numbered("k", 1), more = pattern(50000, 1);
	int64_t rejected = counter("rejected_writes");
	uint64_t version;

	ASSERT_TRUE(EXISTS(key));
	version = reply.version;
	EXPECT_GT(0, SET(key, more, .ttl_ms = HOUR));
	EXPECT_GT(0, OP(APPEND, key, VALUE(more)));
	EXPECT_EQ(rejected + 2, counter("rejected_writes"));
	/* A failed condition is the answer, not the want of memory. */
	EXPECT_EQ(-EEXIST, SET(key, more, .flags = KCACHE_F_NX));
	EXPECT_EQ(-ENOENT, SET("missing", more, .flags = KCACHE_F_XX));
	EXPECT_TRUE(EXISTS(key));
	EXPECT_EQ(version, reply.version);
	EXPECT_EQ(KCACHE_NO_TTL, reply.ttl_ms);
	EXPECT_EQ(self->keys.count, intact(self->keys));
}

/* A scan's cursor has the position of its segment in its top half. */
static long count_segments(void)
{
	struct scan scan = SCAN("k", 1);
	uint64_t position = 0;
	long segments = 1;

	while (scan_step(&scan) > 0) {
		segments += scan.cursor >> 32 != position;
		position = scan.cursor >> 32;
	}
	return segments;
}

TEST_F(full, has_room_again_after_deletes_and_flushes)
{
	struct keys half = slice(self->keys, 0, self->keys.count / 2);
	long segments = count_segments(), refused, splits;

	EXPECT_EQ(half.count, for_keys(cache.fd, KCACHE_OP_DEL, half));
	refused = half.count - store(half);
	splits = count_segments() - segments;
	/* All fit again, unless a split that the first fill had no memory for has now taken its pages. */
	EXPECT_LE(refused * (long)(half.size + KEY_DIGITS), splits > 0 ? splits * 3 * getpagesize() : 0);
	EXPECT_EQ(0, OP(FLUSH, "", .flags = KCACHE_F_ALL | KCACHE_F_ASYNC));
	EXPECT_EQ(0, SET("large", pattern(200 * KiB, 1), .db = 5));
}

TEST_F(full, finds_every_dead_key_before_it_refuses)
{
	struct keys all = self->keys, few = slice(all, 0, 20);

	ASSERT_EQ(0, configure("active_expire", "off"));
	all.ttl_ms = HOUR;
	few.ttl_ms = 1;
	ASSERT_EQ(all.count, for_keys(cache.fd, KCACHE_OP_EXPIRE, all));
	ASSERT_EQ(few.count, for_keys(cache.fd, KCACHE_OP_EXPIRE, few));
	sleep_ms(2);
	EXPECT_LE(10, fill(KEYS("n", 0, .size = all.size)).count);
	EXPECT_EQ(few.count, counter("expired_keys"));
	EXPECT_EQ(all.count - few.count, intact(all));
}

TEST_F(memory, a_write_that_does_not_happen_evicts_nothing)
{
	struct bytes large = pattern(300 * KiB, 1), huge = pattern(MiB, 2);
	struct bytes sizes[] = { pattern(3000, 3), large };
	struct keys keys;

	ASSERT_EQ(0, limit("1mb", "noeviction"));
	ASSERT_EQ(0, SET("k", "old"));
	keys = fill(KEYS("k", 0, .size = 500));
	ASSERT_EQ(0, configure("maxmemory_policy", "allkeys-lru"));
	EXPECT_EQ(-EFBIG, SET("k", huge));
	EXPECT_EQ(-EFBIG, OP(APPEND, "k", VALUE(huge)));
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		EXPECT_EQ(-EEXIST, SET("k", sizes[i], .flags = KCACHE_F_NX));
		EXPECT_EQ(-ENOENT, SET("new", sizes[i], .flags = KCACHE_F_XX));
		EXPECT_EQ(-ENOENT, OP(APPEND, "new", VALUE(sizes[i]), .flags = KCACHE_F_XX));
		EXPECT_EQ(-ECANCELED, SET("k", sizes[i], .flags = KCACHE_F_IF_VERSION));
		EXPECT_EQ(-ENOLCK, SET("new", sizes[i], .flags = KCACHE_F_LEASE, .version = 1));
		EXPECT_EQ(-ENOBUFS, SET("k", sizes[i], .flags = KCACHE_F_GET));
		EXPECT_EQ(0, SET("new", sizes[i], .flags = KCACHE_F_ABSTIME, .ttl_ms = 1));
	}
	EXPECT_EQ(0, counter("evicted_keys"));
	EXPECT_TRUE(HOLDS("k", "old"));
	EXPECT_EQ(keys.count, intact(keys));
}

/* Offer ever shorter values until one is taken. Returns the keys evicted for those refused. */
static int64_t evicted_in_vain(struct bytes *value)
{
	int64_t evicted = 0;

	for (; SET("large", *value); value->len -= 2000) {
		evicted = counter("evicted_keys");
		if (evicted || (reply.result != -EFBIG && reply.result != -ENOSPC))
			return evicted ?: reply.result;
	}
	return 0;
}

TEST_F(memory, a_value_either_fits_or_evicts_nothing)
{
	for (int databases = 1; databases <= KCACHE_DATABASES; databases *= 4) {
		struct bytes value = pattern(MiB, 1);

		ASSERT_EQ(0, limit("1mb", "allkeys-lru"));
		ASSERT_EQ(0, SET("large", pattern(1000, 1)));
		for (int db = 0; db < databases; db++) {
			ASSERT_EQ(100, store(KEYS("k", 100, .size = 200, .db = db)));
		}
		ASSERT_EQ(0, evicted_in_vain(&value))
			TH_LOG("%zu bytes, %d databases", value.len, databases);
		EXPECT_LT(700 * KiB, value.len);
		EXPECT_TRUE(HOLDS("large", value));
		cache_teardown(_metadata);
		cache_setup(_metadata);
	}
}

TEST_F(memory, volatile_keys_are_not_evicted_in_vain)
{
	struct bytes value = pattern(2 * MiB, 1);

	ASSERT_EQ(0, limit("2mb", "volatile-lru"));
	ASSERT_EQ(16000, store(KEYS("immortal", 16000, .size = 8)));
	ASSERT_EQ(1000, store(KEYS("mortal", 1000, .size = 450, .ttl_ms = HOUR)));
	EXPECT_EQ(0, evicted_in_vain(&value))
		TH_LOG("%zu bytes", value.len);
	EXPECT_LT(680 * KiB, value.len);
	EXPECT_EQ(16000, intact(KEYS("immortal", 16000, .size = 8)));
}

TEST_F(memory, a_refused_overwrite_does_not_evict_its_own_key)
{
	struct bytes old = pattern(600 * KiB, 1), new = pattern(600 * KiB, 2);

	ASSERT_EQ(0, limit("1mb", "allkeys-lru"));
	ASSERT_EQ(0, SET("k", old));
	EXPECT_TRUE(SET("k", new, .flags = KCACHE_F_XX) ? HOLDS("k", old) : HOLDS("k", new));
}

TEST_F(memory, a_value_of_over_half_the_limit_can_be_replaced_where_it_may_be_evicted)
{
	static const struct {
		const char *policy;
		uint32_t flags;
		bool replaced;
	} cases[] = {
		{ "allkeys-lru", 0, true },
		{ "disposable-adaptive", KCACHE_F_DISPOSABLE, true },
		{ "disposable-adaptive", 0, false },
		{ "volatile-lru", 0, false },
		{ "noeviction", KCACHE_F_DISPOSABLE, false },
		{ "allkeys-lru", KCACHE_F_KEEP_TTL, false },
	};
	struct bytes versions[] = { pattern(560 * KiB, 1), pattern(560 * KiB, 2) };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct keys others = KEYS("other", 200, .size = 450, .flags = cases[i].flags);

		ASSERT_EQ(0, OP(FLUSH, "") ?: limit("1mb", cases[i].policy));
		ASSERT_EQ(others.count, store(others));
		ASSERT_EQ(0, SET("k", versions[0], .flags = cases[i].flags));
		for (int n = 1; n <= 3; n++) {
			EXPECT_EQ(cases[i].replaced ? 0 : -ENOSPC,
				  SET("k", versions[n % 2], .flags = cases[i].flags));
			EXPECT_TRUE(HOLDS("k", versions[cases[i].replaced && n % 2]));
		}
		/* The old value goes first, and only for a new one that can fit. */
		EXPECT_EQ(-EFBIG, SET("k", pattern(MiB, 3), .flags = cases[i].flags));
		EXPECT_TRUE(EXISTS("k"));
		EXPECT_EQ(others.count, intact(others))
			TH_LOG("case %zu", i);
	}
}

/* Appending and counting must never go on from nothing because the write evicted its own key. */
TEST_F(memory, an_append_does_not_evict_its_own_key)
{
	struct bytes piece = pattern(20000, 1);
	int32_t size = 0;

	ASSERT_EQ(0, limit("1mb", "allkeys-random"));
	for (int i = 0; i < 100 && !OP(APPEND, "log", VALUE(piece)); i++) {
		size += piece.len;
		ASSERT_EQ(size, reply.size);
	}
	ASSERT_TRUE(EXISTS("log"));
	EXPECT_EQ(size, reply.size);
	EXPECT_LT(300 * KiB, size);
}

TEST_F(memory, dead_keys_go_before_live_ones)
{
	struct keys live = KEYS("live", 500, .size = 450);

	ASSERT_EQ(0, limit("1mb", "allkeys-lru"));
	ASSERT_EQ(0, configure("active_expire", "off"));
	ASSERT_EQ(500, store(live));
	ASSERT_EQ(1100, store(KEYS("dead", 1100, .size = 450, .ttl_ms = 1)));
	sleep_ms(2);
	ASSERT_EQ(800, store(KEYS("news", 800, .size = 450)));
	EXPECT_EQ(0, counter("evicted_keys"));
}

TEST_F(memory, slack_in_one_class_serves_another)
{
	static const size_t sizes[] = { 1000, 20000 };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct keys small, other = KEYS("other", MiB / sizes[i], .size = sizes[i]);

		ASSERT_EQ(0, OP(FLUSH, ""));
		ASSERT_EQ(0, limit("2mb", "noeviction"));
		small = fill(KEYS("small", 0, .size = 200, .ttl_ms = HOUR));
		for (long k = 0; k < small.count; k += 5)
			for_keys(cache.fd, KCACHE_OP_DEL, slice(small, k + 1, 4));
		ASSERT_EQ(0, configure("maxmemory_policy", i ? "noeviction" : "allkeys-lru"));
		EXPECT_EQ(other.count, store(other));
		EXPECT_EQ(other.count, intact(other));
		EXPECT_EQ((small.count + 4) / 5, intact(small));
	}
	EXPECT_LT(100, counter("compacted_slabs"));
	EXPECT_EQ(0, counter("evicted_keys"));
}

TEST_F(memory, the_tails_of_large_values_move_too)
{
	struct keys large, other = KEYS("other", 0, .size = 300);
	long first_fit;

	ASSERT_EQ(0, limit("4mb", "noeviction"));
	first_fit = fill(other).count;
	ASSERT_EQ(0, OP(FLUSH, ""));
	large = fill(KEYS("large", 0, .size = 4096 + 1000));
	for (long k = 0; k < large.count; k += 4)
		for_keys(cache.fd, KCACHE_OP_DEL, slice(large, k + 1, 3));
	EXPECT_LT(first_fit * 68 / 100, fill(other).count);
	EXPECT_EQ((large.count + 3) / 4, intact(large));
}

TEST_F(memory, a_lower_limit_evicts_in_the_background)
{
	struct keys keys = KEYS("k", 8000, .size = 450, .ttl_ms = HOUR);
	int64_t used, last = INT64_MAX;

	ASSERT_EQ(keys.count, store(keys));
	ASSERT_EQ(0, limit("1mb", "allkeys-lru"));
	ASSERT_TRUE(EVENTUALLY((used = counter("used_memory"), used > last || (last = used) <= MiB)));
	EXPECT_GE(MiB, used);
	EXPECT_LT(1400, intact(keys));
	EXPECT_TRUE(EVENTUALLY(counter("evicted_keys_limit") == keys.count - intact(keys)));
	EXPECT_EQ(0, counter("evicted_keys_write"));
}

TEST_F(memory, a_lower_limit_goes_only_as_far_as_the_policy)
{
	struct keys immortal = KEYS("i", 4000, .size = 450);
	struct keys mortal = KEYS("m", 4000, .size = 450, .ttl_ms = HOUR);
	int64_t used;

	ASSERT_EQ(8000, store(immortal) + store(mortal));
	used = counter("used_memory");
	ASSERT_EQ(0, limit("1mb", "noeviction"));
	EXPECT_GT(0, SET("new", pattern(2000, 1)));
	EXPECT_EQ(mortal.count, store(mortal));
	EXPECT_EQ(0, OP(EXPIRE, numbered("m", 0), .ttl_ms = HOUR));
	EXPECT_EQ(0, OP(RENAME, numbered("m", 0), VALUE("m-renamed")));
	EXPECT_EQ(8000, counter("keys"));
	EXPECT_GE(used, counter("used_memory"));
	ASSERT_EQ(0, configure("maxmemory_policy", "volatile-lru"));
	EXPECT_TRUE(EVENTUALLY(!counter("expires") && counter("used_memory") < used * 6 / 10));
	EXPECT_EQ(immortal.count, intact(immortal));
	ASSERT_EQ(0, configure("maxmemory_policy", "allkeys-random"));
	EXPECT_TRUE(EVENTUALLY(counter("used_memory") <= MiB));
}

TEST_F(memory, a_limit_of_one_byte_is_harmless)
{
	ASSERT_EQ(500, store(KEYS("k", 500, .size = 100)));
	ASSERT_EQ(0, limit("1", "allkeys-lru"));
	EXPECT_TRUE(EVENTUALLY(!counter("keys")));
	EXPECT_EQ(-ENOSPC, SET("k", pattern(1000, 1)));
	EXPECT_EQ(0, OP(FLUSH, "", .flags = KCACHE_F_ALL));
	ASSERT_EQ(0, configure("maxmemory", "1mb"));
	EXPECT_EQ(0, SET("k", "v"));
}

TEST_HARNESS_MAIN
