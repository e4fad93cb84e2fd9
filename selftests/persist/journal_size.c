// SPDX-License-Identifier: GPL-2.0
/*
 * What a journal takes on the disk. The guest's clock counts instructions, and writer and
 * journal share its one CPU. $WRITING_MS is for how long each writer goes flat out.
 */
#include <stdlib.h>

#include "verbs.h"

#define COPY		"copy"
#define TEST_SECONDS	3000
#define LARGE_LEN	(5 * MiB)
#define CHANGES		40
/* Longer than a journal gathers changes and takes to write them. */
#define SETTLE_MS	150

static int copy_fd;

static void restore_copy(struct __test_metadata *_metadata)
{
	if (!copy_fd) {
		destroy_cache(COPY);
		ASSERT_EQ(0, CREATE(COPY));
		copy_fd = open_cache(COPY, O_RDWR);
	}
	ASSERT_EQ(0, OP_ON(copy_fd, FLUSH, ""));
	ASSERT_EQ(0, join(start_verb(COPY, "restore", JOURNAL)));
}

static bool is_copied(struct bytes key)
{
	static char value[2 * LARGE_LEN];
	int len = OP(GET, key, BUF(value, sizeof(value)), .flags = KCACHE_F_ABSTIME);
	int64_t deadline = reply.ttl_ms;

	if (OP_ON(copy_fd, STAT, key, .flags = KCACHE_F_ABSTIME))
		return len == -ENOENT;
	/* Converting a deadline may round it. */
	if (len < 0 || (uint64_t)reply.ttl_ms - deadline + 2 > 4)
		return false;
	return holds(copy_fd, key, (struct bytes){ value, len });
}

CACHE_FIXTURE(flat_out);

FIXTURE_VARIANT(flat_out) {
	long keys, len;
	bool starts_empty;
};

FIXTURE_VARIANT_ADD(flat_out, small_values) { 30000, 100, false };
FIXTURE_VARIANT_ADD(flat_out, middling_values) { 2000, 2100, false };
FIXTURE_VARIANT_ADD(flat_out, three_large_values) { 3, MiB, false };
/* These take a quarter more in the cache than in a file. */
FIXTURE_VARIANT_ADD(flat_out, values_that_come_after_the_start) { 1500, 3270, true };

TEST_F_TIMEOUT(flat_out, stays_within_three_and_a_half_dumps, TEST_SECONDS)
{
	const char *bytes = pattern(variant->len + UINT8_MAX, 1).data;
	long peak = 0, writes = 0, rewrites = 0, size = 0, least;
	unsigned int seed = 1;
	pid_t journal = 0;
	int64_t end;

	if (variant->starts_empty)
		journal = start_journal(_metadata);
	for (long key = 0; key < variant->keys; key++)
		ASSERT_EQ(0, SET(numbered("key", key), ((struct bytes){ bytes, variant->len })));
	ASSERT_EQ(0, join(start_verb(cache.name, "dump", DUMP)));
	if (!variant->starts_empty)
		journal = start_journal(_metadata);
	least = file_size(DUMP) * 3 / 2;
	end = now_ms() + atol(getenv("WRITING_MS") ?: "700");
	/* Sizes are seen only in this process's turns, which for a while may all miss the rewrites. */
	while (now_ms() < end + (peak > least ? 0 : PATIENCE)) {
		long last = size;

		for (long written = 0; written < 20 * KiB; written += variant->len) {
			struct bytes value = { bytes + (uint8_t)++writes, variant->len };

			ASSERT_EQ(0, SET(numbered("key", rand_r(&seed) % variant->keys), value));
		}
		size = file_size(JOURNAL);
		rewrites += size < last;
		peak = MAX(peak, size + file_size(NEW_JOURNAL));
	}
	EXPECT_EQ(0, stop_journal(journal));
	TH_LOG("%ld writes, %ld rewrites seen, at most %.2f times a dump's size", writes, rewrites,
	       (double)peak / file_size(DUMP));
	EXPECT_LE(peak, 3.5 * file_size(DUMP));
	EXPECT_LT(least, peak);
	restore_copy(_metadata);
	for (long key = 0; key < variant->keys; key++)
		ASSERT_TRUE(is_copied(numbered("key", key)));
}

CACHE_FIXTURE(large);

TEST_F_TIMEOUT(large, a_new_deadline_or_an_append_costs_its_own_size, TEST_SECONDS)
{
	pid_t journal;
	long size;

	ASSERT_EQ(0, SET("key", pattern(LARGE_LEN, 1), .ttl_ms = HOUR));
	journal = start_journal(_metadata);
	for (int i = 0; i < CHANGES; i++) {
		size = file_size(JOURNAL);
		ASSERT_EQ(0, i % 2 ? OP(APPEND, "key", VALUE(pattern(100, i))) :
				     OP(EXPIRE, "key", .ttl_ms = HOUR + i * SECOND));
		ASSERT_TRUE(EVENTUALLY(file_size(JOURNAL) > size));
		ASSERT_GE(size + (i % 2 ? 320 : 130), file_size(JOURNAL));
	}
	EXPECT_EQ(0, stop_journal(journal));
	restore_copy(_metadata);
	EXPECT_TRUE(is_copied(BYTES("key")));
}

static bool ends_near(int fd, const char *text)
{
	char end[KiB];
	ssize_t len = pread(fd, end, sizeof(end), lseek(fd, 0, SEEK_END) - sizeof(end));

	return len > 0 && memmem(end, len, text, strlen(text));
}

TEST_F_TIMEOUT(large, also_after_a_persist_or_a_flush_of_another_database, TEST_SECONDS)
{
	pid_t journal;
	int fd;

	ASSERT_EQ(0, SET("key", pattern(LARGE_LEN, 1), .ttl_ms = HOUR));
	journal = start_journal(_metadata);
	/* A rewrite would leave this file behind. */
	fd = open(JOURNAL, O_RDONLY);
	ASSERT_EQ(0, OP(PERSIST, "key"));
	ASSERT_TRUE(EVENTUALLY(ends_near(fd, "PERSIST")));
	ASSERT_EQ(0, OP(APPEND, "key", VALUE("first")));
	ASSERT_TRUE(EVENTUALLY(ends_near(fd, "$5\r\nfirst")));
	ASSERT_EQ(0, OP(FLUSH, "", .db = 1));
	ASSERT_EQ(0, OP(APPEND, "key", VALUE("second")));
	ASSERT_TRUE(EVENTUALLY(ends_near(fd, "$6\r\nsecond")));
	close(fd);
	EXPECT_EQ(0, stop_journal(journal));
	EXPECT_GT(LARGE_LEN + 2 * KiB, file_size(JOURNAL));
	restore_copy(_metadata);
	EXPECT_TRUE(is_copied(BYTES("key")));
}

/* The walk comes to the last database after the append, and before the journal acts on its news. */
TEST_F_TIMEOUT(large, an_append_during_a_rewrite_is_recorded_once, TEST_SECONDS)
{
	pid_t journal;

	for (long key = 0; key < 30000; key++)
		ASSERT_EQ(0, SET(numbered("key", key), "value"));
	ASSERT_EQ(0, SET("key", pattern(LARGE_LEN, 1), .db = 15));
	ASSERT_EQ(0, join(start_verb(cache.name, "dump", DUMP)));
	unlink(JOURNAL);
	journal = start_verb(cache.name, "journal", JOURNAL);
	ASSERT_TRUE(EVENTUALLY(file_size(NEW_JOURNAL) || file_size(JOURNAL)));
	ASSERT_EQ(0, OP(APPEND, "key", VALUE("more"), .db = 15));
	EXPECT_EQ(0, stop_journal(journal));
	EXPECT_GT(file_size(DUMP) + KiB, file_size(JOURNAL));
}

TEST_F_TIMEOUT(large, an_idle_journal_comes_to_rest, TEST_SECONDS)
{
	pid_t journal = start_journal(_metadata);
	struct stat before, after;

	for (int i = 0; i < 3; i++) {
		ASSERT_EQ(0, SET("key", pattern(LARGE_LEN, i)));
		sleep_ms(4 * SETTLE_MS);
	}
	ASSERT_EQ(0, stat(JOURNAL, &before));
	sleep_ms(4 * SETTLE_MS);
	ASSERT_EQ(0, stat(JOURNAL, &after));
	EXPECT_EQ(0, memcmp(&before.st_mtim, &after.st_mtim, sizeof(before.st_mtim)));
	EXPECT_EQ(0, stop_journal(journal));
}

static void change_at_random(struct bytes key, const char *bytes, unsigned int *seed)
{
	/* Values often start alike, as a set then looks much like an append. */
	struct bytes value = { bytes + rand_r(seed) % 2, rand_r(seed) % 3 ? rand_r(seed) % 3000 : 40000 };
	int kind = rand_r(seed) % 100;

	if (kind < 25)
		SET(key, value, .ttl_ms = kind % 2 ? KCACHE_NO_TTL : HOUR);
	else if (kind < 55)
		OP(APPEND, key, VALUE(value));
	else if (kind < 60)
		OP(EXPIRE, key, .ttl_ms = 1);
	else if (kind < 80)
		OP(EXPIRE, key, .ttl_ms = HOUR + rand_r(seed));
	else if (kind < 90)
		OP(PERSIST, key);
	else if (kind < 93)
		OP(RENAME, key, VALUE("key00000000"));
	else if (kind < 97)
		OP(DEL, key);
	else if (kind < 99)
		OP(SWAP, "", .other_db = 1);
	else
		OP(FLUSH, "");
}

TEST_F_TIMEOUT(large, differences_add_up_to_the_keys, TEST_SECONDS)
{
	const char *bytes = pattern(64 * KiB, 1).data;
	pid_t journal = start_journal(_metadata);
	unsigned int seed = 1;
	const int keys = 8;

	/* Each restore would say that the journal is running. */
	ASSERT_TRUE(freopen("/dev/null", "w", stderr));
	for (int round = 0; round < 100; round++) {
		for (int i = rand_r(&seed) % 12; i; i--)
			change_at_random(numbered("key", rand_r(&seed) % keys), bytes, &seed);
		sleep_ms(SETTLE_MS);
		restore_copy(_metadata);
		for (int key = 0; key < keys; key++)
			ASSERT_TRUE(is_copied(numbered("key", key)));
	}
	EXPECT_EQ(0, stop_journal(journal));
}

TEST_HARNESS_MAIN
