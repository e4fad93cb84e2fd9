/* SPDX-License-Identifier: GPL-2.0 */
/* Sets whose values lie side by side, so that many small ones come in with one copy. */
#ifndef _KCACHE_INTAKE_H
#define _KCACHE_INTAKE_H

#include <linux/kcache.h>

/**
 * struct kcache_intake - The values of a run of sets
 * @batch: The batch that they are in.
 * @last: The end of the operations that have been fetched.
 * @end: The end of the run.
 * @start: The address of its first value.
 * @bytes: %KCACHE_BUFFER_MAX bytes, or NULL before the first run.
 */
struct kcache_intake {
	const struct kcache_batch *batch;
	const struct kcache_op *last;
	const struct kcache_op *end;
	u64 start;
	u8 *bytes;
};

bool kcache_intake_fill(struct kcache_intake *intake, const struct kcache_op *op);

/* @op is in the run. */
static inline const u8 *kcache_intake_value(const struct kcache_intake *intake,
					    const struct kcache_op *op)
{
	return intake->bytes + (op->value - intake->start);
}

#endif /* _KCACHE_INTAKE_H */
