/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What each opcode takes, and the check of an operation against that. For op.c
 * alone, where constant opcodes and flags let most of it go.
 */
#ifndef _KCACHE_RULES_H
#define _KCACHE_RULES_H

#include "op.h"
#include "request.h"

/* The fields that an opcode uses, and what it does with the cache. */
enum {
	KEY	= BIT(0),
	VALUE	= BIT(1),
	BUF	= BIT(2),
	TTL	= BIT(3),
	TOKEN	= BIT(4),
	READS	= BIT(5),
	WRITES	= BIT(6),
};

/**
 * struct rule - What an opcode takes
 * @run: Carries it out.
 * @uses: See above.
 * @nr_args: How many words of @args it uses when no flag adds any.
 * @flags: The flags that it allows.
 */
struct rule {
	int (*run)(struct kcache_request *req);
	u16 uses;
	u16 nr_args;
	u32 flags;
};

#define F(name)		KCACHE_F_##name
#define TIMING		(F(ABSTIME) | F(JITTER))

static const struct rule rules[KCACHE_OP_LAST + 1] = {
	[KCACHE_OP_GET] = { kcache_read, KEY | BUF | READS, 0,
			    F(PEEK) | F(RANGE) | F(STAMP) | F(ABSTIME) | F(PACKED) },
	[KCACHE_OP_STAT] = { kcache_read, KEY | READS, 0, F(PEEK) | F(ABSTIME) },
	[KCACHE_OP_SET] = { kcache_set, KEY | VALUE | TTL | WRITES, 0,
			    F(NX) | F(XX) | F(IF_VERSION) | F(LEASE) | F(KEEP_TTL) | TIMING |
				    F(GET) },
	[KCACHE_OP_DEL] = { kcache_del, KEY | WRITES, 0, F(IF_VERSION) | F(GET) | F(ASYNC) },
	[KCACHE_OP_EXPIRE] = { kcache_expire, KEY | TTL | WRITES, 0,
			       F(NX) | F(XX) | F(GT) | F(LT) | TIMING | F(GET) },
	[KCACHE_OP_PERSIST] = { kcache_persist, KEY | WRITES, 0, F(GET) },
	[KCACHE_OP_INCR] = { kcache_incr, KEY | TTL | READS | WRITES, 1,
			     F(XX) | F(BOUNDS) | TIMING },
	[KCACHE_OP_APPEND] = { kcache_append, KEY | VALUE | TTL | WRITES, 0, F(XX) | TIMING },
	[KCACHE_OP_RENAME] = { kcache_rename, KEY | VALUE | WRITES, 0, F(NX) },
	[KCACHE_OP_SCAN] = { kcache_scan, KEY | BUF | READS, 2 },
	[KCACHE_OP_DEL_PREFIX] = { kcache_del_prefix, KEY | WRITES },
	[KCACHE_OP_RANDOM] = { kcache_random_key, BUF | READS },
	[KCACHE_OP_FLUSH] = { kcache_flush_op, WRITES, 0, F(ALL) | F(ASYNC) },
	[KCACHE_OP_LEASE] = { kcache_lease, KEY | BUF | READS | WRITES, 3 },
	[KCACHE_OP_RELEASE] = { kcache_release, KEY | TOKEN | WRITES },
};

static __always_inline bool has_stray_field(const struct kcache_op *op, const struct rule *rule,
					    u32 flags)
{
	unsigned int nr_args = flags & F(BOUNDS) ? 3 : flags & F(RANGE) ? 1 : rule->nr_args;
	u64 stray = op->pad | op->pad2;

	if (!(rule->uses & KEY))
		stray |= op->key_len;
	if (!(rule->uses & VALUE))
		stray |= op->value | op->value_len;
	if (!(rule->uses & BUF) && !(flags & F(GET)))
		stray |= op->buf | op->buf_len;
	if (!(rule->uses & TTL))
		stray |= op->ttl_ms;
	if (!(rule->uses & TOKEN) && !(flags & (F(IF_VERSION) | F(LEASE))))
		stray |= op->version;
	if (!(flags & F(JITTER)))
		stray |= op->jitter;
	return stray | (nr_args < 1 ? op->args[0] : 0) | (nr_args < 2 ? op->args[1] : 0) |
	       (nr_args < 3 ? op->args[2] : 0);
}

static __always_inline bool flags_make_sense(const struct kcache_op *op, const struct rule *rule,
					     u32 flags)
{
	return !(flags & ~rule->flags) && !(flags & F(JITTER) && op->jitter > 100) &&
	       !(flags & F(NX) && flags & (F(XX) | F(GT) | F(LT))) &&
	       !(flags & F(GT) && flags & F(LT)) && !(flags & F(IF_VERSION) && flags & F(LEASE)) &&
	       !(flags & F(STAMP) && flags & (F(ABSTIME) | F(PACKED))) &&
	       !(flags & F(BOUNDS) && op->incr.min > op->incr.max);
}

static __always_inline int check_ttl(const struct kcache_op *op, u8 opcode, u32 flags)
{
	if (op->ttl_ms == KCACHE_NO_TTL)
		return opcode == KCACHE_OP_EXPIRE ? -ETIME : 0;
	if (op->ttl_ms <= 0)
		return opcode == KCACHE_OP_EXPIRE ? 0 : -ETIME;
	if (op->ttl_ms - (flags & F(ABSTIME) ? ktime_to_ms(ktime_get_real()) : 0) > KCACHE_TTL_MAX)
		return -ERANGE;
	return 0;
}

static __always_inline int check(const struct kcache_op *op, u8 opcode, u32 flags)
{
	const struct rule *rule = &rules[opcode];

	if (unlikely((flags && !flags_make_sense(op, rule, flags)) ||
		     has_stray_field(op, rule, flags)))
		return -EINVAL;
	if (unlikely(op->db >= KCACHE_DATABASES))
		return -ECHRNG;
	if (unlikely(op->key_len > KCACHE_KEY_MAX ||
		     (opcode == KCACHE_OP_RENAME && op->value_len > KCACHE_KEY_MAX)))
		return -ENAMETOOLONG;
	if (unlikely(rule->uses & VALUE && op->value_len > KCACHE_VALUE_MAX))
		return -EMSGSIZE;
	if (opcode == KCACHE_OP_SCAN && !op->scan.count)
		return -EINVAL;
	if (opcode == KCACHE_OP_LEASE && !op->lease.hold_ms)
		return -ETIME;
	if (opcode == KCACHE_OP_LEASE &&
	    max3(op->lease.hold_ms, op->lease.wait_ms, op->lease.refresh_ms) > KCACHE_TTL_MAX)
		return -ERANGE;
	return rule->uses & TTL ? check_ttl(op, opcode, flags) : 0;
}

#endif /* _KCACHE_RULES_H */
