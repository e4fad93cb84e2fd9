// SPDX-License-Identifier: GPL-2.0
/* A cache's hash function. */

#include <linux/random.h>

#include "key.h"

void kcache_secret_init(struct kcache_secret *secret)
{
	get_random_bytes(&secret->key, sizeof(secret->key));
	secret->state[0] = SIPHASH_CONST_0 ^ secret->key.key[0];
	secret->state[1] = SIPHASH_CONST_1 ^ secret->key.key[1];
	secret->state[2] = SIPHASH_CONST_2 ^ secret->key.key[0];
	secret->state[3] = SIPHASH_CONST_3 ^ secret->key.key[1];
}

u64 kcache_siphash(const u8 *bytes, size_t len, const struct kcache_secret *secret)
{
	return __kcache_siphash(bytes, len, secret);
}
