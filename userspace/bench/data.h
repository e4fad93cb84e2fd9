/* SPDX-License-Identifier: MIT */
/* Keys and values that take next to no instructions to make and to check. */
#ifndef BENCH_DATA_H
#define BENCH_DATA_H

#include <stdbool.h>

#include "measure.h"
#include "scratch.h"

#define KEY_LEN		16
#define VALUE_LEN	100
#define WORKLOAD_KEYS	100000
#define VALUE_STARTS	4096
#define VALUE_POOL	(256 * MIB + VALUE_STARTS)

struct key {
	char family[8];
	uint64_t id;
};

#define KEY_FAMILY	"kcbench:"
#define KEY(number)	(&(struct key){ KEY_FAMILY, (number) })

/* Values are windows on this. Its bytes are random as far as prepare_values() was told. */
extern char *value_pool;

void prepare_values(size_t longest);

static inline const char *value_of(uint64_t id)
{
	return value_pool + id % VALUE_STARTS;
}

/* Visits the numbers below @count evenly, in an order that no cache can profit from. */
static inline uint64_t scatter(uint64_t step, uint32_t count)
{
	return (uint64_t)(uint32_t)(step * 2654435761U) * count >> 32;
}

/* The same sequence in every run. */
uint64_t next_random(void);

_Noreturn void wrong_reply(int64_t result, const char *what);

static inline void expect(int64_t result, int64_t wanted, const char *what)
{
	if (__builtin_expect(result != wanted, 0))
		wrong_reply(result, what);
}

/* Checks the length and both ends: the middle would cost more than some of what is timed. */
static inline void expect_value(const char *got, int64_t got_len, const char *wanted, size_t len)
{
	expect(got_len, len, "get");
	if (len < 8 ? memcmp(got, wanted, len) :
		      memcmp(got, wanted, 8) || memcmp(got + len - 8, wanted + len - 8, 8))
		wrong_reply(got_len, "get");
}

/* Get and set KEY(@id) with its usual value. */
static inline void get_id(uint64_t id)
{
	char buf[VALUE_LEN];

	expect_value(buf, kcache_get(cache, KEY(id), KEY_LEN, buf, sizeof(buf)), value_of(id),
		     VALUE_LEN);
}

static inline void set_id(uint64_t id, int64_t ttl_ms)
{
	expect(kcache_set(cache, KEY(id), KEY_LEN, value_of(id), VALUE_LEN, ttl_ms), 0, "set");
}

/* Changes the set of KEY(@id) that fill() has prepared. */
typedef void adjust_fn(struct kcache_op *op, uint64_t id);

/* Store the @count keys from @first on, in batches. @adjust may be NULL. */
void fill(uint64_t first, uint64_t count, int64_t ttl_ms, adjust_fn *adjust);

#endif
