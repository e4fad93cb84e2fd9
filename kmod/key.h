/* SPDX-License-Identifier: GPL-2.0 */
/* Hashing and comparing keys. */
#ifndef _KCACHE_KEY_H
#define _KCACHE_KEY_H

#include <linux/siphash.h>
#include <linux/string.h>

#include "compat.h"

/**
 * struct kcache_key - A key to look for
 * @bytes: Its bytes, in kernel memory.
 * @hash: Their keyed hash. The top half is the key's position, which selects
 *	the segment; the bottom half selects the bucket and gives the tag.
 * @len: How many there are.
 * @db: Its database.
 */
struct kcache_key {
	const u8 *bytes;
	u64 hash;
	u32 len;
	u32 db;
};

/* A cache's hash key, and the state in which it leaves the hash. Never shown to user space. */
struct kcache_secret {
	u64 state[4];
	hsiphash_key_t key;
};

void kcache_secret_init(struct kcache_secret *secret);
u64 kcache_siphash(const u8 *bytes, size_t len, const struct kcache_secret *secret);

/* For a key of the usual length, calling memcmp() would take longer than comparing. */
static __always_inline bool kcache_key_is(const struct kcache_key *key, const u8 *bytes)
{
	size_t at = key->len;

	if (unlikely(at < sizeof(u64)))
		return !memcmp(key->bytes, bytes, at);
	/* From the end, where keys tend to differ. The last two words may overlap. */
	for (at -= sizeof(u64); (ssize_t)at > 0; at -= sizeof(u64))
		if (get_unaligned((u64 *)(key->bytes + at)) != get_unaligned((u64 *)(bytes + at)))
			return false;
	return get_unaligned((u64 *)key->bytes) == get_unaligned((u64 *)bytes);
}

#endif /* _KCACHE_KEY_H */
