// SPDX-License-Identifier: GPL-2.0
/* Finding a run of sets, and copying its values in. */

#include "blob.h"
#include "buffer.h"
#include "intake.h"

/* Room for a key and some framing between two values. A gap has no page of its own. */
#define GAP_MAX	256

/* Whether @op brings a small value, and returns none that could be a later one's. */
static __always_inline bool may_join(const struct kcache_op *op)
{
	return op->opcode == KCACHE_OP_SET && !(op->flags & KCACHE_F_GET) &&
	       op->value_len - 1 < KCACHE_INLINE_MAX;
}

/* A value among the operations may be a reply that has yet to be written. */
static bool overlaps(const struct kcache_batch *batch, u64 start, u64 len)
{
	return start - batch->ops < batch->count * batch->op_size || batch->ops - start < len;
}

/*
 * Bring in the values of @op and of as many operations as follow it closely.
 * Returns false if @op must bring in its own, and so report any fault.
 */
bool kcache_intake_fill(struct kcache_intake *intake, const struct kcache_op *op)
{
	u64 start = op->value, len = op->value_len;
	const struct kcache_op *next;

	for (next = op + 1; next != intake->last; next++) {
		u64 offset = next->value - start;

		if (offset - len > GAP_MAX || !may_join(next) ||
		    offset + next->value_len > KCACHE_BUFFER_MAX)
			break;
		len = offset + next->value_len;
	}
	if (next == op + 1 || !may_join(op) || overlaps(intake->batch, start, len))
		return false;

	if (!intake->bytes)
		intake->bytes = kcache_scratch_alloc();
	if (!intake->bytes || copy_from_user(intake->bytes, u64_to_user_ptr(start), len))
		return false;
	intake->start = start;
	intake->end = next;
	return true;
}
