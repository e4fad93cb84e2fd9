/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_VALUE_H
#define _KCACHE_VALUE_H

#include "request.h"

/**
 * struct kcache_draft - What an entry is to hold
 * @blob: Pages that some entry has already.
 * @more: New pages, which follow those. Storing the draft takes them from it.
 * @head: The first inline bytes. They may be in the slot that is being rewritten.
 * @tail: The rest.
 * @head_len: The length of @head.
 * @tail_len: That of @tail.
 * @deadline: The deadline.
 */
struct kcache_draft {
	struct kcache_blob *blob;
	struct kcache_blob *more;
	const u8 *head;
	const u8 *tail;
	u32 head_len;
	u32 tail_len;
	u64 deadline;
};

/* Which bytes of a value of @size the operation returns. */
static __always_inline int kcache_value_window(const struct kcache_op *op, u32 flags, u32 size,
					       u32 *start, u32 *len)
{
	if (likely(!(flags & KCACHE_F_RANGE))) {
		*start = 0;
		*len = size;
		return size > op->buf_len ? -ENOBUFS : 0;
	}
	*start = clamp_t(s64, op->offset < 0 ? op->offset + size : op->offset, 0, size);
	*len = min(size - *start, op->buf_len);
	return 0;
}

int kcache_value_load(struct kcache_request *req, u32 skip, struct kcache_draft *draft);
void kcache_value_unload(struct kcache_request *req, struct kcache_draft *draft);
int kcache_value_prepare(struct kcache_request *req);
int kcache_value_capture(struct kcache_request *req, struct kcache_entry *entry);
int kcache_value_deliver(struct kcache_request *req);
void kcache_value_discard(struct kcache_request *req);

#endif /* _KCACHE_VALUE_H */
