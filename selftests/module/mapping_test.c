// SPDX-License-Identifier: GPL-2.0
/* What a mapping shows and allows, to a process that does not keep to the library's rules. */
#include <inttypes.h>
#include <kcache_layout.h>
#include <sys/uio.h>

#include "fixture.h"

#define TABLE_LEN	(24 * MiB)
#define TALLY_LEN	(4 * MiB)
#define TALLY_OFFSET	((off_t)KCACHE_AREA_TALLY << KCACHE_AREA_BITS)

static char *table, *tally;

static int open_mapping(int fd)
{
	return call(fd, KCACHE_IOC_MAP, &(struct kcache_map){ .layout = KCACHE_LAYOUT_VERSION });
}

/* As a client that may only read. */
static bool map_cache(void)
{
	int reader = open_cache(cache.name, O_RDONLY), fd = open_mapping(reader);

	table = mmap(NULL, TABLE_LEN, PROT_READ, MAP_SHARED, fd, 0);
	tally = mmap(NULL, TALLY_LEN, PROT_READ | PROT_WRITE, MAP_SHARED, fd, TALLY_OFFSET);
	close(fd);
	close(reader);
	return table != MAP_FAILED && tally != MAP_FAILED;
}

static bool shows(const char *text)
{
	return memmem(table, TABLE_LEN, text, strlen(text)) ||
	       memmem(tally, TALLY_LEN, text, strlen(text));
}

/* @text over and over, so that any sizeable part of the value gives it away. */
static struct bytes repeated(const char *text, size_t len)
{
	char *value = shared_memory(len);

	for (size_t i = 0; i < len; i++)
		value[i] = text[i % strlen(text)];
	return (struct bytes){ value, len };
}

static void store_repeated(int fd, const char *prefix, long count, const char *text, size_t len)
{
	struct bytes value = repeated(text, len);

	while (count--)
		OP_ON(fd, SET, numbered(prefix, count), VALUE(value));
}

FIXTURE(mapping) {};

FIXTURE_SETUP(mapping)
{
	cache_setup(_metadata);
	ASSERT_EQ(0, configure("maxmemory", "8mb"));
	ASSERT_TRUE(map_cache());
}

FIXTURE_TEARDOWN(mapping)
{
	cache_teardown(_metadata);
}

TEST_F(mapping, another_layout_is_refused)
{
	EXPECT_EQ(-EPROTONOSUPPORT, call(cache.fd, KCACHE_IOC_MAP,
					 &(struct kcache_map){ .layout = KCACHE_LAYOUT_VERSION + 1 }));
	EXPECT_EQ(-EINVAL, call(cache.fd, KCACHE_IOC_MAP,
				&(struct kcache_map){ .layout = KCACHE_LAYOUT_VERSION, .pad = 1 }));
	EXPECT_EQ(FD_CLOEXEC, fcntl(open_mapping(cache.fd), F_GETFD));
}

TEST_F(mapping, the_table_cannot_be_written)
{
	int fd = open_mapping(cache.fd), memory = open("/proc/self/mem", O_RDWR);

	EXPECT_EQ(MAP_FAILED, mmap(NULL, MiB, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
	EXPECT_EQ(MAP_FAILED, mmap(NULL, MiB, PROT_READ, MAP_PRIVATE, fd, 0));
	EXPECT_EQ(MAP_FAILED, mmap(NULL, MiB, PROT_READ | PROT_EXEC, MAP_SHARED, fd, TALLY_OFFSET));
	EXPECT_EQ(MAP_FAILED, mmap(NULL, MiB, PROT_READ, MAP_SHARED, fd, TALLY_OFFSET - 64 * KiB));
	EXPECT_EQ(MAP_FAILED, mmap(NULL, MiB, PROT_READ, MAP_SHARED, fd, 2 * TALLY_OFFSET));
	EXPECT_EQ(MAP_FAILED, mremap(table, TABLE_LEN, 2 * TABLE_LEN, MREMAP_MAYMOVE));
	EXPECT_EQ(-1, mprotect(table, TABLE_LEN, PROT_READ | PROT_WRITE));
	EXPECT_EQ(-1, pwrite(memory, "x", 1, (off_t)table));
	EXPECT_EQ(128 + SIGSEGV, join(SPAWN(*(volatile char *)table = 1)));
}

TEST_F(mapping, no_page_can_be_pinned)
{
	int ends[2];

	ASSERT_EQ(0, pipe(ends));
	ASSERT_TRUE(((struct kcache_header *)table)->epoch);
	EXPECT_EQ(-EFAULT, or_errno(vmsplice(ends[1], &(struct iovec){ table, 8 }, 1, 0)));
	EXPECT_EQ(-EFAULT, or_errno(vmsplice(ends[1], &(struct iovec){ tally, 8 }, 1, 0)));
}

/*
 * Aligned addresses in the kernel's half. The all-ones of "no deadline" are not among them,
 * nor is a negative rank that follows an odd one or none.
 */
static long count_kernel_addresses(const char *area, size_t len)
{
	long count = 0;

	for (size_t at = 0; at + sizeof(uint64_t) <= len; at += KCACHE_OBJECT_ALIGN) {
		uint64_t word = kcache_load_le64(area + at);

		if (word >> 47 == 0x1ffff && word >> 24 != 0xffffffffff && word % 2 == 0 &&
		    (uint32_t)word) {
			fprintf(stderr, "# %#" PRIx64 " at %#zx\n", word, at);
			count++;
		}
	}
	return count;
}

static void wipe_tags(char *copy, uint64_t link)
{
	if (link & KCACHE_NODE_TAG) {
		const struct kcache_node_page *node = (void *)(copy + link - KCACHE_NODE_TAG);

		for (size_t i = 0; i < ARRAY_SIZE(node->links); i++)
			wipe_tags(copy, node->links[i]);
	} else if (link) {
		struct kcache_segment_page *segment = (void *)(copy + link);

		for (size_t i = 0; i < KCACHE_BUCKETS; i++)
			memset(segment->buckets[i].tags, 0, KCACHE_BUCKET_SLOTS);
	}
}

/* The table without its hash key and tags, which are random and so may look like anything. */
static char *table_without_hashes(void)
{
	struct kcache_header *header = memcpy(shared_memory(TABLE_LEN), table, TABLE_LEN);

	header->hash_key = (struct kcache_hash_key){};
	wipe_tags((char *)header, header->roots[0]);
	return (char *)header;
}

TEST_F(mapping, it_shows_no_kernel_address_and_no_other_cache)
{
	static const size_t sizes[] = { 10, 100, 700, 2100, 4000, 9000, 70000 };
	int other;

	ASSERT_EQ(0, CREATE("other", .maxmemory = "8mb"));
	other = open_cache("other", O_RDWR);
	ASSERT_EQ(0, configure("maxmemory_policy", "allkeys-adaptive"));
	ASSERT_EQ(0, configure("maxmemory", "3mb"));
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		const long count = MIN(MiB / sizes[i], 3000);

		/* Its pages go back to the kernel, which hands them to this cache next. */
		store_repeated(other, "theirs", count, "their secret ", sizes[i]);
		ASSERT_EQ(0, OP_ON(other, FLUSH, ""));
		store_repeated(cache.fd, (char []){ 'a' + i, 0 }, count, "our value ", sizes[i]);
		ASSERT_TRUE(shows("our value"));
		EXPECT_FALSE(shows("their secret") || shows("theirs"));
	}
	EXPECT_LT(0, counter("evicted_keys"));
	EXPECT_EQ(0, count_kernel_addresses(table_without_hashes(), TABLE_LEN));
	EXPECT_EQ(0, count_kernel_addresses(tally, TALLY_LEN));
	EXPECT_EQ(0, destroy_cache("other"));
}

TEST_F(mapping, a_value_that_has_gone_cannot_be_read)
{
	const struct bytes secret = repeated("secret ", 1000);

	store(KEYS("neighbour", 100, .size = 990));
	ASSERT_EQ(0, SET("key", secret));
	ASSERT_TRUE(shows("secret"));
	ASSERT_EQ(0, OP(DEL, "key"));
	EXPECT_FALSE(shows("secret"));

	/* The shorter value has the same size class. */
	ASSERT_EQ(0, SET("key", secret));
	ASSERT_EQ(0, SET("key", pattern(950, 1)));
	EXPECT_FALSE(shows("secret"));
	ASSERT_EQ(0, SET("key", secret));
	ASSERT_EQ(0, SET("key", "short"));
	EXPECT_FALSE(shows("secret"));

	ASSERT_EQ(0, SET("key", secret));
	ASSERT_EQ(0, SET("other", pattern(950, 1)));
	ASSERT_EQ(0, OP(RENAME, "other", VALUE("key")));
	EXPECT_FALSE(shows("secret"));

	ASSERT_EQ(0, SET("key", secret, .ttl_ms = 1));
	ASSERT_TRUE(EVENTUALLY(counter("expired_keys") == 1));
	EXPECT_TRUE(EVENTUALLY(!shows("secret")));

	ASSERT_EQ(0, SET("key", secret));
	ASSERT_EQ(0, OP(FLUSH, ""));
	EXPECT_FALSE(shows("secret") || shows("neighbour"));
}

TEST_F(mapping, eviction_and_compaction_leave_no_copy)
{
	ASSERT_EQ(0, configure("maxmemory", "1mb"));
	ASSERT_EQ(0, configure("maxmemory_policy", "volatile-lru"));
	for (long i = 0; i < 700; i++)
		ASSERT_EQ(0, SET(numbered("old", i), repeated("secret ", 1000), .ttl_ms = HOUR));
	ASSERT_TRUE(shows("secret"));
	/* Shorter values take over the victims' objects, and others have their slabs emptied. */
	store(KEYS("same-class", 300, .size = 950));
	store(KEYS("small", 8000, .size = 100));
	ASSERT_EQ(0, counter("expires"));
	EXPECT_LT(0, counter("compacted_slabs"));
	EXPECT_FALSE(shows("secret"));
}

/* Each hole has been faulted in as zeroes before its number gets a page. */
TEST_F(mapping, a_hole_that_was_read_shows_its_page_later)
{
	for (int round = 0; round < 3; round++) {
		char text[32];

		ASSERT_FALSE(shows("value"));
		for (long i = 0; i < 300; i++) {
			sprintf(text, "value %ld of round %d.", i, round);
			ASSERT_EQ(0, SET(numbered("key", i), repeated(text, 3000)));
		}
		for (long i = 0; i < 300; i++) {
			sprintf(text, "value %ld of round %d.", i, round);
			ASSERT_TRUE(memmem(table, TABLE_LEN, text, strlen(text)));
		}
		ASSERT_EQ(0, OP(FLUSH, ""));
	}
}

TEST_F(mapping, memory_comes_back_while_it_is_mapped)
{
	const int64_t empty = counter("used_memory");

	ASSERT_EQ(5000, store(KEYS("key", 5000, .size = 1000)));
	ASSERT_FALSE(shows("absent"));
	ASSERT_EQ(0, OP(FLUSH, ""));
	EXPECT_TRUE(EVENTUALLY(counter("used_memory") <= empty + 8 * KiB));
}

TEST_F(mapping, destroy_leaves_only_zeroes)
{
	static const char zeroes[64 * KiB];

	ASSERT_EQ(500, store(KEYS("key", 500, .size = 1000)));
	ASSERT_TRUE(shows("key00000499"));
	ASSERT_EQ(0, destroy_cache(cache.name));
	for (long at = 0; at < 2 * MiB; at += sizeof(zeroes))
		ASSERT_EQ(0, memcmp(table + at, zeroes, sizeof(zeroes)));
	memset(tally, 1, TALLY_LEN);
	EXPECT_EQ(-ENODEV, open_mapping(cache.fd));
}

static void scribble(uint64_t seed)
{
	for (uint64_t *word = (uint64_t *)tally; word != (uint64_t *)(tally + MiB / 4); word++)
		*word = seed < 2 ? -seed : (seed = seed * 6364136223846793005ULL + 1) | 2;
}

TEST_F(mapping, scribbling_on_the_tallies_loses_no_kept_key)
{
	static const char *const policies[] = {
		"disposable-adaptive", "disposable-lfu", "disposable-lru", "volatile-adaptive",
	};
	const struct keys kept = KEYS("kept", 1000, .size = 200);
	long next = 0;

	ASSERT_EQ(0, configure("maxmemory", "1mb"));
	ASSERT_EQ(kept.count, store(kept));
	for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
		ASSERT_EQ(0, configure("maxmemory_policy", policies[i]));
		for (uint64_t seed = 0; seed < 4; seed++, next += 1500) {
			scribble(seed);
			ASSERT_EQ(1500, store(KEYS("page", 1500, .first = next, .size = 200,
						   .ttl_ms = HOUR, .flags = KCACHE_F_DISPOSABLE)));
		}
	}
	EXPECT_LT(10000, counter("evicted_keys"));
	EXPECT_EQ(kept.count, intact(kept));
	EXPECT_GE(MiB, counter("used_memory"));
}

/* The hits that one lane claims for the most used keys of the idle age @idle. */
static volatile uint32_t *claimed_hits(unsigned int lane, uint32_t idle)
{
	struct kcache_cell_hits *cells = (void *)(tally + ((struct kcache_header *)table)->cell_hits[lane]);

	return &cells->hits[KCACHE_COUNTS - 1][kcache_cell_age(idle)];
}

static bool store_next(struct keys *keys)
{
	keys->first += keys->count;
	return store(*keys) == keys->count;
}

/* The policy expects a cell's hits for each sighting so far, times its new sightings: 2^64 here. */
TEST_F(mapping, false_hits_and_ranks_cannot_overflow_the_policy)
{
	struct keys large = KEYS("l", 100, .size = 4000, .flags = KCACHE_F_DISPOSABLE);
	struct keys small = KEYS("s", 5000, .flags = KCACHE_F_DISPOSABLE);
	const volatile struct kcache_header *header = (void *)table;
	const uint32_t idle = KCACHE_IDLE_MAX * 5 / 8;
	const int64_t slow = now_ms() + 30 * SECOND;

	/* The policy learns four times in a turnover, which the kept value makes long. */
	ASSERT_EQ(0, configure("maxmemory", "50mb") ?: configure("maxmemory_samples", "64"));
	ASSERT_EQ(0, SET("kept", pattern(48 * MiB, 1)));
	while (!header->cell_hits[0])
		ASSERT_TRUE(store_next(&small));
	for (unsigned int lane = 0; header->cell_hits[lane]; lane++)
		*claimed_hits(lane, idle) = UINT32_MAX;
	while (*claimed_hits(0, idle))
		ASSERT_TRUE(store_next(&large));

	/* A slow guest cannot make that many sightings before time brings the next lesson. */
	while (*claimed_hits(0, idle) || (small.first < 400000 && now_ms() < slow)) {
		const uint32_t rank = kcache_rank(header->clock - idle, UINT8_MAX);

		for (uint32_t *word = (void *)tally; word != (void *)(tally + MiB / 2); word++)
			*word = rank;
		ASSERT_TRUE(store_next(&small));
	}
	EXPECT_TRUE(EXISTS("kept"));
}

static uint64_t hash_of(uint64_t number)
{
	return kcache_siphash((const __u8 *)&number, sizeof(number), &((struct kcache_header *)table)->hash_key);
}

/* The next key after *@number whose hash has none of the bits of @zeroes. */
static struct bytes next_colliding(uint64_t *number, uint64_t zeroes)
{
	while (hash_of(++*number) & zeroes)
		;
	return (struct bytes){ number, sizeof(*number) };
}

TEST_F(mapping, keys_that_share_a_bucket_are_all_found)
{
	/* The first bucket, one step and one overflow count. */
	const uint64_t zeroes = 0xfc000700;
	uint64_t number = 0;

	for (int i = 0; i < 1000; i++)
		ASSERT_EQ(0, SET(next_colliding(&number, zeroes), "value"));
	number = 0;
	for (int i = 0; i < 1000; i++)
		ASSERT_TRUE(HOLDS(next_colliding(&number, zeroes), "value"));
	EXPECT_FALSE(EXISTS(next_colliding(&number, zeroes)));
}

/* The debug build's directory ends after 15 bits; finding keys that share 30 would take days. */
TEST_F(mapping, keys_that_share_a_position_are_refused_in_the_end)
{
	const bool shallow = !access(sysfs_path(cache.name, "", "debug_check"), F_OK);
	const uint64_t zeroes = shallow ? ~0ULL << 49 : ~0ULL << 56;
	long stored = 0;
	uint64_t number = 0;
	int result;

	do {
		result = SET(next_colliding(&number, zeroes), "value");
	} while (!result && ++stored < 2 * KCACHE_SLOTS);
	EXPECT_EQ(shallow ? -ENOSPC : 0, result);
	EXPECT_LT(KCACHE_SLOTS / 2, stored);
	for (int innocent = 0; innocent < 100; innocent++) {
		while (!(kcache_hash_position(hash_of(++number)) & zeroes >> 32))
			;
		EXPECT_EQ(0, SET(((struct bytes){ &number, sizeof(number) }), "value"));
	}
	EXPECT_EQ(stored + 100, counter("keys"));
}

TEST_HARNESS_MAIN
