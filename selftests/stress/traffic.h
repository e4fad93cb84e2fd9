/* SPDX-License-Identifier: GPL-2.0 */
/* Clients that fight over a few keys with sealed values, and check all that they read. */
#ifndef STRESS_TRAFFIC_H
#define STRESS_TRAFFIC_H

#include "upheaval.h"

/* Renames stay within a family, so a value names the family that may hold it. */
#define FAMILIES	3
#define FAMILY_KEYS	3
#define HOT_VALUE_MAX	(2 * RANDOM_SIZE_MAX)

/* The members of a family differ in length, so a rename moves a value to another size class. */
static inline struct bytes hot_key(unsigned int family, unsigned int member)
{
	static const size_t lengths[FAMILY_KEYS] = { 5, 40, 300 };
	static char keys[FAMILIES][FAMILY_KEYS][300];
	char *key = keys[family][member];

	key[0] = 'h';
	key[1] = '0' + family;
	return (struct bytes){ key, lengths[member] };
}

static inline struct bytes sealed_value(size_t size, uint32_t owner)
{
	static char value[RANDOM_SIZE_MAX];

	seal(value, size, owner, random_word());
	return (struct bytes){ value, size };
}

/* Returns the operation's result, which is one that it can have in a working cache. */
static inline int hot_operation(int fd, uint32_t owner)
{
	static char buf[HOT_VALUE_MAX];
	const unsigned int family = below(FAMILIES);
	const struct bytes key = hot_key(family, below(FAMILY_KEYS));
	const int64_t ttl_ms = ONE_OF(1, 10, HOUR, KCACHE_NO_TTL);
	struct bytes value;
	int result;

	owner += family;
	switch (below(16)) {
	case 0 ... 3:
		/* One size over and over is overwritten in place. */
		value = sealed_value(family ? random_sealed_size() : 1000, owner);
		return OP_ON(fd, SET, key, VALUE(value), .ttl_ms = ttl_ms);
	case 4:
		value = sealed_value(random_sealed_size(), owner);
		return OP_ON(fd, APPEND, key, VALUE(value), .ttl_ms = ttl_ms);
	case 5:
		value = hot_key(family, below(FAMILY_KEYS));
		return OP_ON(fd, RENAME, key, VALUE(value));
	case 6:
		return one_in(2) ? OP_ON(fd, PERSIST, key) : OP_ON(fd, EXPIRE, key, .ttl_ms = below(9));
	case 7:
		value = sealed_value(random_sealed_size(), owner);
		result = OP_ON(fd, SET, key, VALUE(value), BUF(buf, sizeof(buf)),
			       .flags = KCACHE_F_GET | KCACHE_F_KEEP_TTL);
		break;
	case 8:
		result = OP_ON(fd, DEL, key, BUF(buf, sizeof(buf)),
			       .flags = KCACHE_F_GET | ONE_OF(0, KCACHE_F_ASYNC));
		break;
	case 9:
		result = OP_ON(fd, LEASE, key, BUF(buf, sizeof(buf)), .lease = { 5, 10, 0 });
		if (result != -ENOENT)
			break;
		value = sealed_value(random_sealed_size(), owner);
		return one_in(2) ? OP_ON(fd, RELEASE, key, .version = reply.token) :
		       OP_ON(fd, SET, key, VALUE(value), .flags = KCACHE_F_LEASE, .version = reply.token);
	default:
		result = OP_ON(fd, GET, key, BUF(buf, sizeof(buf)));
	}
	if (result >= 0 && reply.size >= 0)
		REQUIRE(is_sealed(buf, reply.size, owner), "a value of %d bytes", reply.size);
	return result;
}

static inline bool is_ordinary(int result)
{
	return result >= 0 || result == -ENOENT || result == -EALREADY || result == -ENOLCK ||
	       result == -ETIMEDOUT || result == -ENOBUFS || is_refusal(result);
}

static inline void hot_traffic(int fd, uint32_t owner)
{
	while (running()) {
		int result = hot_operation(fd, owner);

		REQUIRE(is_ordinary(result), "%d", result);
	}
}

#endif
