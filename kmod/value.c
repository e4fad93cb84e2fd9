// SPDX-License-Identifier: GPL-2.0
/* Moving values of any size in from user space and out to it, with no lock held. */

#include <linux/sched/signal.h>

#include "booking.h"
#include "value.h"

static int load_extent(struct kcache_request *req, u64 *address, size_t *left,
		       struct kcache_draft *draft)
{
	unsigned int order = kcache_blob_order(*left);
	struct kcache_blob *extent = kcache_lazyfree_reuse(req->cache, order, *left);
	int err = extent ? 0 : kcache_room_charge(&req->room, PAGE_SIZE << order);

	if (err)
		return err;
	extent = extent ?: kcache_blob_alloc(req->cache, order, *left);
	if (!extent)
		return -ENOMEM;
	draft->more = kcache_blob_join(draft->more, extent);
	if (copy_from_user(extent->data, u64_to_user_ptr(*address), extent->extent_len))
		return -EFAULT;
	*address += extent->extent_len;
	*left -= extent->extent_len;
	kcache_room_progress(&req->room);
	return 0;
}

/**
 * kcache_value_load - Bring in a value that is too long to be inline
 * @req: The request, whose @value it is.
 * @skip: How many of its first bytes to leave out.
 * @draft: Gets @more and @tail. kcache_value_unload() must follow, whatever the result.
 *
 * Pages are charged as they are filled, so a client that stalls pins no more
 * than it has sent.
 *
 * Return: 0 or a negative errno.
 */
int kcache_value_load(struct kcache_request *req, u32 skip, struct kcache_draft *draft)
{
	size_t left = req->op->value_len - skip;
	u64 address = req->op->value + skip;
	int err = kcache_room_book(&req->room, req->op->value_len);

	while (!err && left > KCACHE_INLINE_MAX) {
		err = fatal_signal_pending(current) ? -EINTR :
						      load_extent(req, &address, &left, draft);
		cond_resched();
	}
	if (err)
		return err;
	draft->tail = kcache_buffer_fill(&req->in_buffer, address, left);
	draft->tail_len = left;
	return PTR_ERR_OR_ZERO(draft->tail);
}

/* Free what has not been stored, and let the next large write in. */
void kcache_value_unload(struct kcache_request *req, struct kcache_draft *draft)
{
	kcache_blob_put(req->cache, draft->more);
	kcache_room_unbook(&req->room);
}

/* Before the lock is taken, for kcache_value_capture() under it. */
int kcache_value_prepare(struct kcache_request *req)
{
	req->capture = (struct kcache_capture){};
	return kcache_buffer_get(&req->out_buffer, req->op->buf_len) ? 0 : -ENOMEM;
}

/* Take what the operation returns of the value of @entry, which may be NULL. */
int kcache_value_capture(struct kcache_request *req, struct kcache_entry *entry)
{
	struct kcache_capture *capture = &req->capture;
	struct kcache_blob *blob;
	u32 start, len;
	u8 *tail;
	int err;

	req->op->reply.size = entry ? kcache_entry_value_len(entry) : -1;
	if (!entry)
		return 0;
	err = kcache_value_window(req->op, req->op->flags, req->op->reply.size, &start, &len);
	if (err)
		return err;

	blob = kcache_entry_blob(entry);
	if (blob && start < blob->len) {
		refcount_inc(&blob->refs);
		capture->blob = blob;
		capture->blob_offset = start;
		capture->blob_len = min(len, blob->len - start);
	}
	capture->tail_len = len - capture->blob_len;
	if (capture->tail_len) {
		tail = kcache_buffer_try(&req->out_buffer, capture->tail_len);
		start += capture->blob_len - (blob ? blob->len : 0);
		capture->tail = memcpy(tail, kcache_entry_inline(entry) + start, capture->tail_len);
	}
	return 0;
}

void kcache_value_discard(struct kcache_request *req)
{
	kcache_blob_put(req->cache, req->capture.blob);
	req->capture = (struct kcache_capture){};
}

/* Copy out what was captured. Returns its length. */
int kcache_value_deliver(struct kcache_request *req)
{
	struct kcache_capture *capture = &req->capture;
	u8 __user *to = u64_to_user_ptr(req->op->buf);
	int len = capture->blob_len + capture->tail_len, err;

	kcache_debug_yield();
	err = kcache_blob_copy_to_user(capture->blob, capture->blob_offset, to, capture->blob_len);
	if (!err && capture->tail_len &&
	    copy_to_user(to + capture->blob_len, capture->tail, capture->tail_len))
		err = -EFAULT;
	kcache_value_discard(req);
	return err ?: len;
}
