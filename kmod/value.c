// SPDX-License-Identifier: GPL-2.0
/* Moving values of any size in from user space and out to it, with no lock held. */

#include <linux/sched/signal.h>

#include "value.h"

/* Bytes that come first from the kernel, then from user space. */
struct source {
	const u8 *prefix;
	size_t prefix_len;
	const u8 __user *user;
};

static int source_read(struct source *source, u8 *to, size_t len)
{
	size_t part = min(len, source->prefix_len);

	if (part)
		memcpy(to, source->prefix, part);
	source->prefix += part;
	source->prefix_len -= part;
	if (copy_from_user(to + part, source->user, len - part))
		return -EFAULT;
	source->user += len - part;
	return 0;
}

static int load_extent(struct kcache_request *req, struct source *source, size_t *left,
		       struct kcache_draft *draft)
{
	unsigned int order = kcache_blob_order(*left);
	int err = kcache_room_charge(&req->room, PAGE_SIZE << order);
	struct kcache_blob *extent;

	if (err)
		return err;
	extent = kcache_blob_alloc(req->cache, order, *left);
	if (!extent)
		return -ENOMEM;
	draft->more = kcache_blob_join(draft->more, extent);
	*left -= extent->extent_len;
	return source_read(source, extent->data, extent->extent_len);
}

/**
 * kcache_value_load - Bring in a value that is too long to be inline
 * @req: The request, whose @value it is.
 * @prefix: Bytes that go before it.
 * @prefix_len: How many.
 * @draft: Gets @more, which is the caller's to put even on failure, and @tail.
 *
 * Pages are charged as they are filled, so a client that stalls pins no more
 * than it has sent.
 *
 * Return: 0 or a negative errno.
 */
int kcache_value_load(struct kcache_request *req, const u8 *prefix, u32 prefix_len,
		      struct kcache_draft *draft)
{
	struct source source = { prefix, prefix_len, u64_to_user_ptr(req->op->value) };
	size_t left = (size_t)prefix_len + req->op->value_len;
	u8 *tail;
	int err;

	/* The page is the least that the entry's slab can take. */
	err = kcache_room_check(&req->room, kcache_blob_footprint(left) + PAGE_SIZE);
	while (!err && left > KCACHE_INLINE_MAX) {
		err = fatal_signal_pending(current) ? -EINTR : load_extent(req, &source, &left, draft);
		cond_resched();
	}
	if (err)
		return err;

	tail = kcache_buffer_get(&req->in_buffer, left);
	if (!tail)
		return -ENOMEM;
	draft->tail = tail;
	draft->tail_len = left;
	return source_read(&source, tail, left);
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
