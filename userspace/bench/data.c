// SPDX-License-Identifier: MIT
#include <err.h>
#include <inttypes.h>

#include "data.h"

#define FILL_BATCH 256

char *value_pool;

/* SplitMix64. */
static uint64_t mix(uint64_t count)
{
	uint64_t bits = count * 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}

uint64_t next_random(void)
{
	static uint64_t count;

	return mix(++count);
}

void prepare_values(size_t longest)
{
	static size_t words;

	if (!value_pool)
		value_pool = map_memory(VALUE_POOL, false);
	for (; words * sizeof(uint64_t) < longest + VALUE_STARTS; words++)
		((uint64_t *)value_pool)[words] = mix(~words);
}

void wrong_reply(int64_t result, const char *what)
{
	must(result, what);
	errx(EXIT_ERROR, "%s: wrong reply (result %" PRId64 ")", what, result);
}

void fill(uint64_t first, uint64_t count, int64_t ttl_ms, adjust_fn *adjust)
{
	static struct kcache_op ops[FILL_BATCH];

	while (count) {
		size_t batch = count < FILL_BATCH ? count : FILL_BATCH;

		for (size_t i = 0; i < batch; i++, first++) {
			kcache_prep_set(cache, &ops[i], KEY(first), KEY_LEN, value_of(first),
					VALUE_LEN, ttl_ms);
			if (adjust)
				adjust(&ops[i], first);
		}
		must(kcache_submit(cache, ops, batch), "batch");
		for (size_t i = 0; i < batch; i++)
			expect(ops[i].reply.result, 0, "set");
		count -= batch;
	}
}
