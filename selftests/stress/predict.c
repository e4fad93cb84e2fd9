// SPDX-License-Identifier: GPL-2.0
#include "predict.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct moment never = { NEVER, NEVER };

static struct text value_of(const struct kcache_op *op)
{
	return (struct text){ (const uint8_t *)(uintptr_t)op->value, op->value_len };
}

static struct moment deadline_of(const struct kcache_op *op, const struct circumstances *at)
{
	const int64_t ttl = op->ttl_ms;
	const unsigned int jitter = op->flags & KCACHE_F_JITTER ? op->jitter : at->ttl_jitter;

	if (ttl == KCACHE_NO_TTL)
		return never;
	/* The two clocks are read apart, and each is rounded. */
	if (op->flags & KCACHE_F_ABSTIME)
		return (struct moment){ ttl - at->unix_offset - 2, ttl - at->unix_offset + 2 };
	if (ttl <= 0)
		return (struct moment){ INT64_MIN, INT64_MIN };
	return (struct moment){ at->now.earliest + ttl - ttl * jitter / 100, at->now.latest + ttl };
}

static bool is_past(const struct kcache_op *op, const struct circumstances *at)
{
	if (op->ttl_ms == KCACHE_NO_TTL)
		return false;
	return op->ttl_ms <= (op->flags & KCACHE_F_ABSTIME ? at->now.earliest + at->unix_offset : 0);
}

static bool is_before(struct moment a, struct moment b, const struct circumstances *at)
{
	return a.latest < b.earliest || (a.earliest < b.latest && at->coin);
}

static void remove_key(struct outcome *out)
{
	out->changed = out->key.present;
	out->key = (struct key_view){ .deadline = never };
}

static void write_key(const struct kcache_op *op, const struct circumstances *at, struct text value,
		      bool keep_ttl, struct outcome *out)
{
	if (!keep_ttl || !out->key.present) {
		if (is_past(op, at)) {
			remove_key(out);
			return;
		}
		out->key.deadline = deadline_of(op, at);
	}
	out->key.present = true;
	out->key.value = value;
	out->key.lease = 0;
	out->changed = true;
}

static int get(const struct kcache_op *op, struct outcome *out)
{
	struct text value = out->key.value;

	if (!out->key.present)
		return -ENOENT;
	if (op->flags & KCACHE_F_RANGE) {
		int64_t len = value.len, start = op->offset < 0 ? op->offset + len : op->offset;

		start = start < 0 ? 0 : start > len ? len : start;
		value.bytes += start;
		value.len = len - start < op->buf_len ? len - start : op->buf_len;
	}
	if (value.len > op->buf_len)
		return -ENOBUFS;
	out->copied = value;
	return value.len;
}

static int set(const struct kcache_op *op, const struct circumstances *at, struct outcome *out)
{
	if (op->flags & KCACHE_F_NX && out->key.present)
		return -EEXIST;
	if (op->flags & KCACHE_F_XX && !out->key.present)
		return -ENOENT;
	if (op->flags & KCACHE_F_IF_VERSION && op->version != out->key.version)
		return -ECANCELED;
	if (op->flags & KCACHE_F_LEASE && (!out->key.lease || op->version != out->key.lease))
		return -ENOLCK;
	write_key(op, at, value_of(op), op->flags & KCACHE_F_KEEP_TTL, out);
	return 0;
}

static int del(const struct kcache_op *op, struct outcome *out)
{
	if (op->flags & KCACHE_F_IF_VERSION && op->version != out->key.version)
		return -ECANCELED;
	remove_key(out);
	return out->changed ? 0 : -ENOENT;
}

static int expire(const struct kcache_op *op, const struct circumstances *at, struct outcome *out)
{
	const struct moment old = out->key.deadline, new = deadline_of(op, at);

	if (!out->key.present)
		return -ENOENT;
	if ((op->flags & KCACHE_F_NX && old.latest != NEVER) ||
	    (op->flags & KCACHE_F_XX && old.latest == NEVER) ||
	    (op->flags & KCACHE_F_GT && !is_before(old, new, at)) ||
	    (op->flags & KCACHE_F_LT && !is_before(new, old, at)))
		return -EALREADY;
	write_key(op, at, out->key.value, false, out);
	return 0;
}

static int persist(struct outcome *out)
{
	if (!out->key.present)
		return -ENOENT;
	if (out->key.deadline.latest == NEVER)
		return -EALREADY;
	out->key.deadline = never;
	out->key.lease = 0;
	out->changed = true;
	return 0;
}

/* A number is canonical if printing it gives the same text. */
static bool parse_number(struct text text, int64_t *number)
{
	char given[24] = {}, printed[24];

	if (text.len >= sizeof(given))
		return false;
	memcpy(given, text.bytes, text.len);
	*number = strtoll(given, NULL, 10);
	return (size_t)sprintf(printed, "%" PRId64, *number) == text.len && !strcmp(printed, given);
}

static int incr(const struct kcache_op *op, const struct circumstances *at, struct outcome *out)
{
	int64_t sum;
	size_t len;

	if (op->flags & KCACHE_F_XX && !out->key.present)
		return -ENOENT;
	if (out->key.present && !parse_number(out->key.value, &out->number))
		return -EILSEQ;
	if (__builtin_add_overflow(out->number, op->incr.by, &sum))
		return -EOVERFLOW;
	out->has_number = true;
	if (op->flags & KCACHE_F_BOUNDS && (sum < op->incr.min || sum > op->incr.max))
		return -EDQUOT;
	out->number = sum;
	len = sprintf(out->digits, "%" PRId64, sum);
	write_key(op, at, (struct text){ (const uint8_t *)out->digits, len }, true, out);
	return 0;
}

static int append(const struct kcache_op *op, const struct circumstances *at, struct outcome *out)
{
	if (op->flags & KCACHE_F_XX && !out->key.present)
		return -ENOENT;
	write_key(op, at, out->key.value, true, out);
	if (out->key.present)
		out->appended = value_of(op);
	return 0;
}

static int rename_key(const struct kcache_op *op, const struct key_view *key,
		      const struct key_view *target, struct outcome *out)
{
	if (!key->present)
		return -ENOENT;
	if (op->flags & KCACHE_F_NX && target->present)
		return -EEXIST;
	if (key != target) {
		out->key.lease = 0;
		out->changed = true;
	}
	return 0;
}

/* The test's leases are held for longer than it runs, and never waited for. */
static int lease(const struct kcache_op *op, const struct circumstances *at, struct outcome *out)
{
	const int64_t refresh_ms = op->lease.refresh_ms;
	const struct moment fresh_until = { at->now.earliest + refresh_ms, at->now.latest + refresh_ms };
	int result = get(op, out);

	if (out->key.lease)
		return result == -ENOENT ? -ETIMEDOUT : result;
	out->grants_lease = result == -ENOENT || (result >= 0 && refresh_ms &&
						  !is_before(fresh_until, out->key.deadline, at));
	return result;
}

static int release(const struct kcache_op *op, struct outcome *out)
{
	if (!out->key.lease || op->version != out->key.lease)
		return -ENOLCK;
	out->key.lease = 0;
	return 0;
}

static int run(const struct kcache_op *op, const struct circumstances *at, const struct key_view *key,
	       const struct key_view *target, struct outcome *out)
{
	switch (op->opcode) {
	case KCACHE_OP_GET:
		return get(op, out);
	case KCACHE_OP_STAT:
		return key->present ? 0 : -ENOENT;
	case KCACHE_OP_SET:
		return set(op, at, out);
	case KCACHE_OP_DEL:
		return del(op, out);
	case KCACHE_OP_EXPIRE:
		return expire(op, at, out);
	case KCACHE_OP_PERSIST:
		return persist(out);
	case KCACHE_OP_INCR:
		return incr(op, at, out);
	case KCACHE_OP_APPEND:
		return append(op, at, out);
	case KCACHE_OP_RENAME:
		return rename_key(op, key, target, out);
	case KCACHE_OP_LEASE:
		return lease(op, at, out);
	default:
		return release(op, out);
	}
}

void predict(const struct kcache_op *op, const struct circumstances *at, const struct key_view *key,
	     const struct key_view *target, struct outcome *out)
{
	const bool wants_old = op->flags & KCACHE_F_GET;

	*out = (struct outcome){ .key = *key, .size = key->present ? (int)key->value.len : -1 };
	if (wants_old && key->value.len > op->buf_len) {
		out->result = -ENOBUFS;
		return;
	}
	out->result = run(op, at, key, target, out);
	if (wants_old)
		out->copied = key->value;
	else
		out->size = out->key.present ? (int)(out->key.value.len + out->appended.len) : -1;
}
