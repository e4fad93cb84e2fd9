/* SPDX-License-Identifier: MIT */
/*
 * Where a process keeps its copies of values: one mapping, the size of the budget.
 *
 * Buckets of a cache line each point into a log. Readers take no lock: they
 * check their bucket's sequence count, and since the mapping stays, the worst
 * they can meet is bytes that they then discard. There is one writer at a time,
 * and nobody waits to be it. All zeroes is an empty, unlocked store, which is
 * what a fork leaves the child, whatever the parent's threads were doing.
 */
#ifndef KCACHE_STORE_H
#define KCACHE_STORE_H

#include <stdalign.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "compiler.h"

#define BUCKET_SLOTS	8
#define COPY_ALIGN	8
#define GOLDEN_RATIO	0x9e3779b97f4a7c15ULL
#define EACH_BYTE	0x0101010101010101ULL

/* For how long a copy may be served. The store only keeps it. */
struct validity {
	uint64_t stamp;
	uint64_t deadline_ns;	/* on CLOCK_BOOTTIME; 0 for none */
	uint32_t second;	/* the Unix second in which the kernel was asked */
	uint32_t wall_us;	/* a near deadline again, from the start of @second; else 0 */
};

struct copy {
	struct validity validity;
	uint32_t slot;		/* among all buckets' slots */
	uint16_t key_len;
	uint16_t value_len;
	char bytes[];		/* the key, then the value */
};

struct bucket {
	alignas(64) uint64_t sequence;	/* odd while any of its copies changes */
	uint64_t tags;			/* a byte a slot: 0, or the top bit and some of the hash */
	uint8_t referenced[BUCKET_SLOTS];
	uint32_t place[BUCKET_SLOTS];	/* in the log, in units of COPY_ALIGN */
};

/* The log holds this lap's copies below @fill, and the last lap's from @hand to @end. */
struct log_state {
	alignas(64) bool locked;
	size_t fill, hand, end;
	alignas(64) bool lapped;	/* apart, as every miss reads it */
};

struct store {
	struct bucket *buckets;
	char *log;
	struct log_state *state;	/* the start of the mapping */
	uint64_t seed;
	uint32_t bucket_count;
	size_t log_size;
	size_t mapping_size;
};

/* What a lookup saw. All that comes from @copy is in doubt until view_holds(). */
struct view {
	uint32_t hash;
	struct bucket *bucket;
	uint64_t sequence;
	unsigned int slot;
	const struct copy *copy;
	size_t value_len;
};

#pragma GCC visibility push(hidden)

/* -ENOSPC if @budget is too small to be of use. */
int kcache_store_init(struct store *store, size_t budget);
void kcache_store_exit(struct store *store);
/* Make this the key's copy, or with a NULL @validity drop it. Either may decline. */
void kcache_store_put(const struct store *store, const void *key, size_t key_len,
		      const void *value, size_t value_len, const struct validity *validity);

#pragma GCC visibility pop

static always_inline uint64_t word_at(const char *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

/* All of a key shorter than a word. With its length, the result tells it from any other. */
static always_inline uint64_t short_word(const char *bytes, size_t len)
{
	uint32_t head, tail;

	if (len < sizeof(head))
		return len ? (uint8_t)bytes[0] << 16 | (uint8_t)bytes[len / 2] << 8 |
			     (uint8_t)bytes[len - 1] : 0;
	memcpy(&head, bytes, sizeof(head));
	memcpy(&tail, bytes + len - sizeof(tail), sizeof(tail));
	return (uint64_t)head << 32 | tail;
}

static always_inline uint64_t hash_mix(uint64_t hash)
{
	hash *= GOLDEN_RATIO;
	return hash ^ hash >> 32;
}

/* It need not resist attack: keys that collide only lose their copies. */
static always_inline uint32_t key_hash(uint64_t seed, const char *key, size_t len)
{
	uint64_t hash = seed + len;

	if (unlikely(len < 8))
		return hash_mix(hash ^ short_word(key, len)) * GOLDEN_RATIO >> 32;
	hash = hash_mix(hash ^ word_at(key));
	for (size_t at = 8; at + 8 < len; at += 8)
		hash = hash_mix(hash ^ word_at(key + at));
	return hash_mix(hash ^ word_at(key + len - 8)) * GOLDEN_RATIO >> 32;
}

static always_inline bool keys_equal(const char *a, const char *b, size_t len)
{
	if (unlikely(len < 8))
		return short_word(a, len) == short_word(b, len);
	for (size_t at = 8; at + 8 < len; at += 8)
		if (word_at(a + at) != word_at(b + at))
			return false;
	return word_at(a) == word_at(b) && word_at(a + len - 8) == word_at(b + len - 8);
}

static always_inline uint8_t hash_tag(uint32_t hash)
{
	return (uint8_t)hash | 0x80;
}

/* The top bit of each byte that is zero, and perhaps of some that are 1 above such a byte. */
static always_inline uint64_t zero_bytes(uint64_t word)
{
	return (word - EACH_BYTE) & ~word & EACH_BYTE << 7;
}

static always_inline unsigned int first_slot(uint64_t slots)
{
	return (unsigned int)__builtin_ctzll(slots) / 8;
}

static always_inline struct copy *copy_in(const struct store *store, const struct bucket *bucket,
					  unsigned int slot)
{
	return (struct copy *)(store->log + (size_t)read_once(bucket->place[slot]) * COPY_ALIGN);
}

static always_inline bool view_holds(const struct view *view)
{
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return read_once(view->bucket->sequence) == view->sequence;
}

/* Sets the hash and the bucket in any case. */
static always_inline bool store_find(const struct store *store, const void *key, size_t key_len,
				     struct view *view)
{
	uint64_t matches;

	view->hash = key_hash(store->seed, key, key_len);
	view->bucket = &store->buckets[(uint64_t)view->hash * store->bucket_count >> 32];
	/* An odd count then never matches. */
	view->sequence = __atomic_load_n(&view->bucket->sequence, __ATOMIC_ACQUIRE) & ~1ULL;
	matches = zero_bytes(read_once(view->bucket->tags) ^ hash_tag(view->hash) * EACH_BYTE);
	for (; matches; matches &= matches - 1) {
		view->slot = first_slot(matches);
		view->copy = copy_in(store, view->bucket, view->slot);
		view->value_len = read_once(view->copy->value_len);
		if (read_once(view->copy->key_len) == key_len && view_holds(view) &&
		    keys_equal(view->copy->bytes, key, key_len))
			return true;
	}
	return false;
}

/* Written once a lap of the log, not once a read. */
static always_inline void view_reference(const struct view *view)
{
	if (!read_once(view->bucket->referenced[view->slot]))
		write_once(view->bucket->referenced[view->slot], 1);
}

/* Whether a new copy in the view's bucket is likely to displace no other. */
static always_inline bool store_has_room(const struct store *store, const struct view *view)
{
	return !read_once(store->state->lapped) && ~read_once(view->bucket->tags) & EACH_BYTE << 7;
}

#endif /* KCACHE_STORE_H */
