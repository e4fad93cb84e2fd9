/* SPDX-License-Identifier: GPL-2.0 */
/* What an operation on one key does: <linux/kcache.h> restated as a function without side effects. */
#ifndef STRESS_PREDICT_H
#define STRESS_PREDICT_H

#include <stddef.h>

#include "requests.h"

#define NEVER	INT64_MAX

/* Milliseconds of boottime, known to lie between two bounds. */
struct moment {
	int64_t earliest, latest;
};

struct text {
	const uint8_t *bytes;
	size_t len;
};

struct key_view {
	bool present;
	struct text value;
	struct moment deadline;
	uint64_t version;
	uint64_t lease;
};

struct circumstances {
	struct moment now;
	/* Unix time less boottime. */
	int64_t unix_offset;
	unsigned int ttl_jitter;
	/* Decides what the bounds on two moments leave open. */
	bool coin;
};

struct outcome {
	int result;
	/* The key afterwards; for a rename that worked, its new name. */
	struct key_view key;
	/* What is to be added to its value. */
	struct text appended;
	/* It has a new version, or has gone. */
	bool changed;
	bool grants_lease;
	/* The reply's size, what goes to the buffer, and the reply's number. */
	int size;
	struct text copied;
	bool has_number;
	int64_t number;
	char digits[24];
};

/* @target is what has the name that a rename asks for. */
void predict(const struct kcache_op *op, const struct circumstances *at, const struct key_view *key,
	     const struct key_view *target, struct outcome *out);

#endif
