// SPDX-License-Identifier: GPL-2.0
/* Several processes on few keys while everything moves under them. */
#include <poll.h>

#include "traffic.h"

/* Keys that are written once and have no TTL. They share their size classes with the ballast. */
#define ANCHORS		120

static const size_t anchor_sizes[] = { 20, 100, 180 };

static struct keys anchors(unsigned int kind)
{
	return KEYS("anchor-", ANCHORS, .first = kind * ANCHORS, .size = anchor_sizes[kind]);
}

/* Between keys that go again, so that compaction has to move them. */
static void store_anchors(void)
{
	for (unsigned int kind = 0; kind < ARRAY_SIZE(anchor_sizes); kind++) {
		struct keys one = anchors(kind);

		for (one.count = 1; one.first < (kind + 1) * ANCHORS; one.first++) {
			REQUIRE_EQ(1, store(one));
			REQUIRE_EQ(3, store(KEYS("ballast", 3, .first = 3 * one.first, .size = one.size,
						 .ttl_ms = HOUR)));
		}
	}
}

/* A packed get copies out of the slot by a path of its own. */
static void get_hot_keys_packed(void)
{
	static char pack[HOT_VALUE_MAX];
	struct kcache_op ops[FAMILIES * FAMILY_KEYS];

	for (unsigned int i = 0; i < ARRAY_SIZE(ops); i++)
		ops[i] = *MAKE_OP(GET, hot_key(i / FAMILY_KEYS, i % FAMILY_KEYS), BUF(pack, sizeof(pack)),
				  .flags = KCACHE_F_PACKED);
	REQUIRE_EQ(ARRAY_SIZE(ops), run_batch(cache.fd, ops, ARRAY_SIZE(ops)));
	for (unsigned int i = 0; i < ARRAY_SIZE(ops); i++)
		REQUIRE(ops[i].reply.result < 0 ||
			is_sealed(pack + ops[i].reply.number, ops[i].reply.result, i / FAMILY_KEYS));
}

/* Anchors are read, and written again as they are. */
static void use_anchors(void)
{
	while (running()) {
		struct keys keys = anchors(below(ARRAY_SIZE(anchor_sizes)));
		struct bytes value;
		long number;

		REQUIRE_EQ(ANCHORS, use(keys));
		number = keys.first + below(ANCHORS);
		value = value_of(keys, number);
		REQUIRE(HOLDS(numbered(keys.prefix, number), value));
		REQUIRE_EQ(0, SET(numbered(keys.prefix, number), value));
	}
}

/* Runs @meanwhile, unless it is NULL, after a random page. */
static void scan_anchors(struct kcache_op *meanwhile)
{
	bool seen[ANCHORS * ARRAY_SIZE(anchor_sizes)] = {};
	const size_t prefix_len = strlen("anchor-");
	uint64_t cursor = 0;

	do {
		char page[KiB], digits[KEY_DIGITS + 1] = {};
		int len = OP(SCAN, "anchor-", BUF(page, between(20, sizeof(page))),
			     .scan = { cursor, between(1, 300) });
		uint16_t key_len;

		REQUIRE(len >= 0, "%d", len);
		for (int at = 0; at < len; at += sizeof(key_len) + key_len) {
			memcpy(&key_len, page + at, sizeof(key_len));
			REQUIRE_EQ(prefix_len + KEY_DIGITS, key_len);
			memcpy(digits, page + at + sizeof(key_len) + prefix_len, KEY_DIGITS);
			REQUIRE(strtoul(digits, NULL, 10) < ARRAY_SIZE(seen), "%s", digits);
			seen[strtoul(digits, NULL, 10)] = true;
		}
		cursor = reply.cursor;
		if (meanwhile && one_in(8)) {
			REQUIRE_EQ(0, run_op(cache.fd, meanwhile));
			meanwhile = NULL;
		}
	} while (cursor);
	REQUIRE(!memchr(seen, false, sizeof(seen)), "the scan missed a key");
}

static bool is_known_key(const void *key, size_t len)
{
	if (len == strlen("ballast") + KEY_DIGITS)
		return !memcmp(key, "ballast0", 8) || !memcmp(key, "anchor-0", 8);
	for (unsigned int i = 0; i < FAMILIES * FAMILY_KEYS; i++) {
		struct bytes hot = hot_key(i / FAMILY_KEYS, i % FAMILY_KEYS);

		if (len == hot.len && !memcmp(key, hot.data, len))
			return true;
	}
	return false;
}

static void draw_key(bool may_be_empty)
{
	char key[KCACHE_KEY_MAX];
	int len = OP(RANDOM, "", BUF(key, sizeof(key)));

	REQUIRE(len < 0 ? len == -ENOENT && may_be_empty : is_known_key(key, len), "%d", len);
}

static void check_event(const struct kcache_event *event)
{
	const size_t unpadded = sizeof(*event) + event->key_len;

	REQUIRE_EQ((unpadded + 7) / 8 * 8, event->size);
	REQUIRE(__builtin_popcount(event->cause) == 1 && event->db < 2 && !event->pad);
	if (event->cause & (KCACHE_CAUSE_FLUSH | KCACHE_CAUSE_OVERFLOW))
		REQUIRE_EQ(0, event->key_len);
	else
		REQUIRE(is_known_key(event->key, event->key_len));
	for (size_t i = event->key_len; i < event->size - sizeof(*event); i++)
		REQUIRE_EQ(0, event->key[i]);
}

static void subscribe_for_a_while(void)
{
	struct kcache_subscription all = { .causes = KCACHE_CAUSE_ALL, .databases = 3 };
	struct pollfd feed = { .fd = open_cache(cache.name, O_RDONLY | O_NONBLOCK), .events = POLLIN };
	int result = call(feed.fd, KCACHE_IOC_SUBSCRIBE, &all);
	static uint64_t events[KiB];

	REQUIRE(result > 0 || is_refusal(result), "%d", result);
	for (int reads = 0; result > 0 && reads < 20 && poll(&feed, 1, 20) > 0; reads++) {
		long len = or_errno(read(feed.fd, events, sizeof(events)));

		REQUIRE(len > 0, "%ld", len);
		for (char *at = (char *)events; at < (char *)events + len;) {
			check_event((struct kcache_event *)at);
			at += ((struct kcache_event *)at)->size;
		}
	}
	close(feed.fd);
}

static void observe(enum losses losses)
{
	while (running()) {
		if (losses != LOSE_ANY)
			scan_anchors(NULL);
		draw_key(losses == LOSE_ANY);
		subscribe_for_a_while();
		sleep_ms(10);
	}
}

static void race(enum losses losses, int64_t empty)
{
	/* With room for the anchors. */
	const int64_t floor = counter("used_memory") + 80 * KiB;

	if (losses != LOSE_ANY) {
		store_anchors();
		WORKER(use_anchors());
	}
	start_upheaval(losses, floor);
	for (int i = 0; i < 2; i++)
		WORKER(hot_traffic(open_cache(cache.name, O_RDWR), 0));
	WORKER(while (running()) get_hot_keys_packed());
	WORKER(observe(losses));
	RUN_WORKERS_UNTIL(upheaval_was_felt(losses));

	printf("# %lld operations, %lld slabs compacted, %lld keys expired, %lld evicted\n",
	       (long long)counter("total_commands_processed"), (long long)counter("compacted_slabs"),
	       (long long)counter("expired_keys"), (long long)counter("evicted_keys"));
	if (losses == LOSE_NONE)
		REQUIRE_EQ(0, counter("evicted_keys"));
	REQUIRE_EQ(0, debug_check());
	require_memory_returns(empty + MEMORY_KEPT);
}

STRESS(nothing_is_lost_without_eviction)
{
	race(LOSE_NONE, counter("used_memory"));
}

STRESS(keys_without_ttl_survive_volatile_policies)
{
	race(LOSE_KEYS_WITH_TTL, counter("used_memory"));
}

STRESS(values_stay_whole_under_any_policy_and_flush)
{
	race(LOSE_ANY, counter("used_memory"));
}

/* A cache this large gives each CPU an arena. */
STRESS(several_arenas)
{
	int64_t empty = counter("used_memory");

	REQUIRE_EQ(0, configure("maxmemory", "0"));
	REQUIRE_EQ(20, store(KEYS("bulk", 20, .size = MiB, .db = 2)));
	race(LOSE_KEYS_WITH_TTL, empty);
}

STRESS(a_scan_survives_merges_between_its_pages)
{
	const int64_t end = now_ms() + stress_ms() / 2;

	store_anchors();
	do {
		scan_anchors(MAKE_OP(DEL_PREFIX, "ballast"));
		REQUIRE_EQ(800, store(KEYS("ballast", 800)));
	} while (now_ms() < end);
}

static void read_versions(void)
{
	struct seal last = {}, value[256];
	uint64_t last_version = 0;

	while (running()) {
		int len = OP(GET, "key", BUF(value, sizeof(value)));

		REQUIRE(len > 0 && is_sealed(value, len, 0), "%d", len);
		REQUIRE(reply.version != last_version || value->id == last.id, "one version, two values");
		last_version = reply.version;
		last = *value;
	}
}

/* Lengths that are the same, or nearly, keep their slot. */
static void overwrite_in_place(void)
{
	const struct bytes value = sealed_value(between(3000, 3002), 0);

	REQUIRE_EQ(0, SET("key", value));
}

STRESS(a_reader_notices_an_overwrite_in_place)
{
	overwrite_in_place();
	set_debug_delay("200");
	WORKER(read_versions());
	WORKER(for (; running(); usleep(500)) overwrite_in_place());
	RUN_WORKERS_UNTIL(counter("keyspace_hits") > 500);
}

/* Writers in different databases share no lock but that of their size class. */
STRESS(writers_meet_in_one_size_class)
{
	for (int db = 0; db < 2; db++) {
		const struct keys keys = KEYS("key", 100, .size = 400, .db = db);

		WORKER(while (running()) {
			REQUIRE_EQ(keys.count, store(keys));
			REQUIRE_EQ(keys.count, for_keys(cache.fd, KCACHE_OP_DEL, keys));
		});
	}
	RUN_WORKERS_UNTIL(counter("total_commands_processed") > 2000);
}

/* Pages pass to and fro between two caches whose keys have the same names. */
STRESS(no_bytes_of_another_cache)
{
	int other;

	REQUIRE_EQ(0, CREATE("neighbour"));
	other = open_cache("neighbour", O_RDWR);
	set_debug_delay("20");
	for (int i = 0; i < 2; i++) {
		WORKER(hot_traffic(cache.fd, 0));
		WORKER(hot_traffic(other, FAMILIES));
	}
	WORKER(while (running()) {
		sleep_ms(10);
		REQUIRE_EQ(0, OP_ON(one_in(2) ? other : cache.fd, FLUSH, ""));
	});
	RUN_WORKERS_UNTIL(counter("keyspace_hits") > 100 &&
			  counter_of("neighbour", "keyspace_hits") > 100);
	REQUIRE_EQ(0, destroy_cache("neighbour"));
}

/* Reads the key until it goes. The clock brackets each call, so this is exact on any machine. */
static void watch_deadline(const char *key)
{
	const int64_t ttl_ms = between(1, 6), earliest = now_ms() + ttl_ms;
	int64_t latest, began;
	bool present;

	REQUIRE_EQ(0, SET(key, "value", .ttl_ms = ttl_ms));
	latest = now_ms() + ttl_ms;
	do {
		began = now_ms();
		present = one_in(2) ? HOLDS(key, "value") : SET(key, "", .flags = KCACHE_F_IF_VERSION,
								 .version = ~0ULL) && reply.version;
		REQUIRE(!present || began <= latest, "served %lld ms late", (long long)(began - latest));
	} while (present);
	REQUIRE(now_ms() > earliest, "expired early");
}

/* Neighbours die a millisecond apart, so a cycle that comes for one meets the next at its deadline. */
static void watch_crowd(void)
{
	const int64_t spread = 8, start = now_ms();
	struct kcache_op ops[48];
	size_t left;

	for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
		ops[i] = *MAKE_OP(SET, numbered("crowd", i), .ttl_ms = 1 + i % spread);
	REQUIRE_EQ(ARRAY_SIZE(ops), run_batch(cache.fd, ops, ARRAY_SIZE(ops)));
	for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
		ops[i] = *MAKE_OP(STAT, numbered("crowd", i));
	do {
		/* Only those that are due now: asking after a dead key would reclaim it. */
		const int64_t due = now_ms() - start - 1;

		left = 0;
		for (size_t i = due < 0 ? 0 : due; due < spread && i < ARRAY_SIZE(ops); i += spread, left++)
			REQUIRE(!run_op(cache.fd, &ops[i]) || now_ms() > start + 1 + (int64_t)i % spread,
				"expired early");
	} while (left);
}

STRESS(active_expiry_is_never_early)
{
	REQUIRE_EQ(0, configure("hz", "500"));
	WORKER(while (running()) watch_crowd());
	RUN_WORKERS_UNTIL(counter("expire_cycles") > 200);
}

STRESS(deadlines_hold_to_the_millisecond)
{
	REQUIRE_EQ(0, configure("hz", "500"));
	WORKER(churn());
	WORKER(while (running()) watch_deadline("watched"));
	RUN_WORKERS_UNTIL(counter("expired_keys") > 100);
}

TEST_HARNESS_MAIN
