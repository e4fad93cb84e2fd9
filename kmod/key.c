// SPDX-License-Identifier: GPL-2.0
/*
 * SipHash-1-3, the variant for hash tables. This is what hsiphash() computes on a
 * 64-bit kernel, but that returns half of the result, and a large table needs
 * more. siphash() has the width, and takes half as long again for a strength that only
 * matters to those who can see the hashes.
 */

#include <linux/random.h>

#include "key.h"

#define ROUND()	SIPHASH_PERMUTATION(v0, v1, v2, v3)

static __always_inline u64 last_bytes(const u8 *bytes, size_t len)
{
	size_t left = len % sizeof(u64);
	u64 word = 0;

	if (!left)
		return 0;
	if (len > sizeof(u64))
		return get_unaligned_le64(bytes + len - sizeof(u64)) >> (64 - 8 * left);
	while (left--)
		word = word << 8 | bytes[left];
	return word;
}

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
	u64 v0 = secret->state[0], v1 = secret->state[1], v2 = secret->state[2],
	    v3 = secret->state[3];
	const u8 *end = bytes + round_down(len, sizeof(u64));
	u64 last = (u64)len << 56 | last_bytes(bytes, len);

	for (; bytes != end; bytes += sizeof(u64)) {
		u64 word = get_unaligned_le64(bytes);

		v3 ^= word;
		ROUND();
		v0 ^= word;
	}
	v3 ^= last;
	ROUND();
	v0 ^= last;
	v2 ^= 0xff;
	ROUND();
	ROUND();
	ROUND();
	return v0 ^ v1 ^ v2 ^ v3;
}
