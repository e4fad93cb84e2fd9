// SPDX-License-Identifier: MIT
/* Running one operation that the caller has prepared. */
#include <stdlib.h>

#include "internal.h"

int kcache_exec_sized(struct kcache *cache, struct kcache_op *op, size_t op_size)
{
	unsigned long request = _IOC(_IOC_DIR(KCACHE_IOC_OP), KCACHE_IOC_MAGIC,
				     _IOC_NR(KCACHE_IOC_OP), op_size);

	if (unlikely(!op_size_valid(op_size)))
		return -EINVAL;
	if (is_read(op) && op_size == sizeof(*op))
		op->reply.result = kcache_run_read(cache, op, 0);
	else
		op->reply.result = device_call(cache->fd, request, op);
	return op->reply.result;
}

/* How many bytes @op has put in its buffer, or -1 if it returned none. */
static ssize_t bytes_returned(const struct kcache_op *op)
{
	int result = op->reply.result;

	switch (op->opcode) {
	case KCACHE_OP_GET:
	case KCACHE_OP_SCAN:
	case KCACHE_OP_RANDOM:
	case KCACHE_OP_INSPECT:
		return result >= 0 ? result : -1;
	case KCACHE_OP_LEASE:
		return result >= 0 ? op->reply.size : -1;
	default:
		if (op->flags & KCACHE_F_GET && (result >= 0 || kcache_means_no(result)))
			return op->reply.size;
		return -1;
	}
}

/* The room with which @op must run again, or 0 if it had enough. */
static size_t room_wanted(const struct kcache_op *op, size_t limit)
{
	size_t size = op->reply.size > 0 ? (size_t)op->reply.size : 0;

	if (op->reply.result != -ENOBUFS &&
	    !(op->flags & KCACHE_F_RANGE && op->reply.result == (int)op->buf_len))
		return 0;
	if (size > limit)
		size = limit;
	return size > op->buf_len ? size : 0;
}

int kcache_exec_alloc_sized(struct kcache *cache, struct kcache_op *op, size_t op_size,
			    void **value)
{
	/* A scan needs room for the longest key and its length. */
	char stack[STACK_VALUE_MAX + sizeof(uint16_t)];
	const uint64_t given_buf = op->buf;
	const uint32_t given_len = op->buf_len, given_flags = op->flags;
	size_t limit = op->flags & KCACHE_F_RANGE && given_len ? given_len : SIZE_MAX;
	char *heap = NULL;
	size_t room;
	ssize_t len;

	*value = NULL;
	if (!op_size_valid(op_size))
		return -EINVAL;
	kcache_op_buf(op, stack, limit < sizeof(stack) ? limit : sizeof(stack));
	for (;;) {
		kcache_exec_sized(cache, op, op_size);
		room = room_wanted(op, limit);
		if (!room)
			break;
		/* A range that filled its buffer has been counted as a use. */
		if (op->reply.result >= 0)
			op->flags |= KCACHE_F_PEEK;
		/* A value that has outgrown one try is being appended to: get ahead of it. */
		if (heap && limit == SIZE_MAX)
			room += room / 2;
		free(heap);
		heap = malloc(room + 1);
		if (!heap) {
			op->reply.result = -ENOMEM;
			break;
		}
		kcache_op_buf(op, heap, room);
	}
	op->buf = given_buf;
	op->buf_len = given_len;
	op->flags = given_flags;

	len = bytes_returned(op);
	if (len < 0) {
		free(heap);
	} else if (heap) {
		heap[len] = '\0';
		*value = heap;
	} else {
		*value = kcache_dup_value(stack, (size_t)len);
		if (!*value)
			op->reply.result = -ENOMEM;
	}
	return op->reply.result;
}
