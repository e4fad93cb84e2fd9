// SPDX-License-Identifier: GPL-2.0
/* Seeded bit flips and cuts in files that kcache wrote, read by the code that restores them. */
#include <stdlib.h>

#include "cli/persist/image.h"
#include "util/crc32c.h"
#include "util/fail.h"
#include "verbs.h"

#define TRIALS		1000
#define KEY_COUNT	40
#define ROUNDS		5
#define FILE_MAX	(1 << 20)

/* A value that looks like records, to the point of one of kcache's frames. */
#define DECOY "\r\n*1\r\n$8\r\nFLUSHALL\r\n*2\r\n$4\r\nPING\r\n$23\r\nkcache 0123456789abcdef\r\n"

struct reading {
	int status;
	bool reported;
	uint32_t digest;
};

static struct kcache *handle;
static char file[FILE_MAX], copy[FILE_MAX], zeroes[FILE_MAX];

/* The archive's own would bring along an open_cache(), as the fixture has one. */
const char *explain(int err)
{
	return kcache_strerror(err);
}

static uint32_t digest_keys(const struct replay *replay)
{
	uint32_t sum = 0;

	for (unsigned int db = 0; db < KCACHE_DATABASES; db++) {
		for (size_t i = 0; i < replay->dbs[db].count; i++) {
			const struct replayed_value *value = keymap_value(&replay->dbs[db], i);
			struct resp_str key = keymap_key(&replay->dbs[db], i);
			uint32_t crc = crc32c(2 * db + value->disposable, key.ptr, key.len);

			if (value->bytes)
				sum += crc32c(crc32c(crc, value->bytes, value->len), &value->deadline,
					      sizeof(value->deadline));
		}
	}
	return sum;
}

static struct reading read_as(const char *bytes, size_t len, enum aof_flaw tolerated)
{
	int fd = memfd_create("file", 0);
	struct reading reading;
	struct image image;

	if (write(fd, bytes, len) != (ssize_t)len)
		abort();
	hold_complaints(true);
	complain("none");
	reading.status = image_read(&image, handle, fd, "file", tolerated);
	reading.reported = strcmp(last_complaint(), "none");
	reading.digest = digest_keys(&image.replay);
	image_free(&image);
	close(fd);
	return reading;
}

static struct reading restore(const char *bytes, size_t len)
{
	return read_as(bytes, len, AOF_BAD_TAIL);
}

static void write_round(struct __test_metadata *_metadata, int round)
{
	for (int i = round; i < KEY_COUNT; i += round + 1) {
		struct bytes value = i % 3 ? pattern(i * 30, round) : BYTES(DECOY);

		if (round && i % 4 == 1)
			OP(DEL, numbered("key", i), .db = i % 2);
		else
			ASSERT_EQ(0, SET(numbered("key", i), value, .db = i % 2,
					 .ttl_ms = i % 5 ? KCACHE_NO_TTL : HOUR));
	}
}

static size_t load(struct __test_metadata *_metadata, const char *path)
{
	int fd = open(path, O_RDONLY);
	ssize_t len = read(fd, file, sizeof(file));

	close(fd);
	ASSERT_LT(0, len);
	if (!handle)
		ASSERT_EQ(0, kcache_open(cache.name, NULL, &handle));
	return len;
}

/* A flipped bit for an odd @trial, else a cut. Half of them aim at the header and the end mark. */
static size_t spoil(size_t *len, int trial, unsigned int *seed)
{
	size_t at = rand_r(seed) % *len;

	if (trial % 8 >= 6)
		at %= HEADER_MAX + FRAME_BYTES;
	else if (trial % 8 >= 4)
		at = *len - 1 - at % (2 * FRAME_BYTES);
	memcpy(copy, file, *len);
	if (trial % 2)
		copy[at] ^= 1 << rand_r(seed) % 8;
	else
		*len = at;
	return at;
}

CACHE_FIXTURE(damage);

TEST(the_checksum_is_crc32c)
{
	const char *bytes = pattern(70001, 1).data;
	uint32_t bytewise = 0;

	EXPECT_EQ(0xe3069283, crc32c(0, "123456789", 9));
	for (int i = 0; i < 70001; i++)
		bytewise = crc32c(bytewise, bytes + i, 1);
	EXPECT_EQ(bytewise, crc32c(0, bytes, 70001));
}

TEST_F(damage, no_spoilt_dump_is_restored)
{
	unsigned int seed = 1;
	size_t whole;

	write_round(_metadata, 0);
	ASSERT_EQ(0, SET("direct", pattern(40 * KiB, 1)));
	ASSERT_EQ(0, join(start_verb(cache.name, "dump", DUMP)));
	whole = load(_metadata, DUMP);
	ASSERT_FALSE(restore(file, whole).reported);
	for (int trial = 0; trial < TRIALS; trial++) {
		size_t len = whole, at = spoil(&len, trial, &seed);

		ASSERT_EQ(EXIT_ERROR, restore(copy, len).status)
			TH_LOG("trial %d, at %zu", trial, at);
	}
	EXPECT_EQ(EXIT_ERROR, restore(file, 0).status);
	EXPECT_EQ(EXIT_ERROR, restore(file, whole - FRAME_BYTES).status);
}

static bool is_among(uint32_t digest, const uint32_t *digests, size_t count)
{
	while (count--)
		if (digests[count] == digest)
			return true;
	return false;
}

TEST_F(damage, a_spoilt_journal_is_reported_and_gives_only_a_state_that_it_had)
{
	pid_t journal = start_journal(_metadata);
	uint32_t states[100] = {};
	struct file_header header;
	size_t whole, first, state_count = 0;
	unsigned int seed = 2;
	struct frame frame;

	for (int round = 0; round < ROUNDS; round++) {
		long size = file_size(JOURNAL);

		write_round(_metadata, round);
		ASSERT_TRUE(EVENTUALLY(file_size(JOURNAL) > size));
	}
	ASSERT_EQ(0, stop_journal(journal));
	whole = load(_metadata, JOURNAL);
	ASSERT_FALSE(restore(file, whole).reported);

	first = header_parse((struct resp_str){ file, whole }, &header);
	for (size_t at = first; at < whole; at += FRAME_BYTES + frame.len) {
		ASSERT_TRUE(frame_verify((struct resp_str){ file + at, whole - at }, header.file_id, &frame));
		ASSERT_LT(state_count, ARRAY_SIZE(states));
		EXPECT_TRUE(restore(file, at).reported);
		states[state_count++] = restore(file, at).digest;
	}
	ASSERT_LT(ROUNDS, state_count);

	for (int trial = 0; trial < TRIALS; trial++) {
		size_t len = whole, at = spoil(&len, trial, &seed);
		bool is_tail = trial % 2 ? at >= whole - FRAME_BYTES : at >= first;
		struct reading reading = restore(copy, len);

		ASSERT_TRUE(reading.reported);
		ASSERT_EQ(is_tail ? EXIT_DONE : EXIT_ERROR, reading.status)
			TH_LOG("trial %d, at %zu", trial, at);
		if (!is_tail)
			reading = read_as(copy, len, AOF_DAMAGED);
		ASSERT_TRUE(reading.status || is_among(reading.digest, states, state_count));
	}

	/* A power cut leaves zeroes, noise or former records where the last writes should be. */
	for (int trial = 0; trial < TRIALS / 4; trial++) {
		size_t at = first + rand_r(&seed) % (whole - first), len = rand_r(&seed) % at;
		const char *tails[] = { zeroes, pattern(len, trial).data, file + at - len };
		struct reading reading;

		memcpy(mempcpy(copy, file, at), tails[trial % ARRAY_SIZE(tails)], len);
		reading = restore(copy, at + len);
		ASSERT_EQ(EXIT_DONE, reading.status)
			TH_LOG("trial %d, at %zu", trial, at);
		ASSERT_TRUE(is_among(reading.digest, states, state_count));
	}
}

TEST_HARNESS_MAIN
