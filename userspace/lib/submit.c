// SPDX-License-Identifier: MIT
/* Running any number of operations, in as many batches as that takes. */
#include "internal.h"

/* Where the packed gets of earlier batches have ended. The kernel starts each batch at offset 0. */
struct pack {
	uint64_t buf;
	uint32_t used;
};

static struct kcache_op *op_at(const struct kcache_batch *batch, uint32_t index)
{
	return (struct kcache_op *)(uintptr_t)(batch->ops + (uint64_t)index * batch->op_size);
}

static bool is_packed(const struct kcache_op *op)
{
	return op->opcode == KCACHE_OP_GET && op->flags & KCACHE_F_PACKED;
}

static void note_end(struct pack *pack, const struct kcache_batch *batch, uint32_t done)
{
	while (done--) {
		const struct kcache_op *op = op_at(batch, done);

		if (is_packed(op)) {
			pack->buf = op->buf;
			pack->used = op->reply.number + (op->reply.result > 0 ? op->reply.result : 0);
			return;
		}
	}
}

/* Run @batch with the gets that carry on @pack moved past what it holds, then move them back. */
static __attribute__((noinline)) int run_after(struct kcache *cache, struct kcache_batch *batch,
					       const struct pack *pack)
{
	uint32_t lens[KCACHE_BATCH_MAX], moved;
	int done;

	for (moved = 0; moved < batch->count; moved++) {
		struct kcache_op *op = op_at(batch, moved);

		lens[moved] = op->buf_len;
		if (!is_packed(op))
			continue;
		if (op->buf != pack->buf)
			break;
		op->buf += pack->used;
		op->buf_len -= op->buf_len < pack->used ? op->buf_len : pack->used;
	}
	done = device_call(cache->fd, KCACHE_IOC_BATCH, batch);
	while (moved--) {
		struct kcache_op *op = op_at(batch, moved);

		if (!is_packed(op))
			continue;
		op->buf = pack->buf;
		op->buf_len = lens[moved];
		if ((int)moved < done)
			op->reply.number += pack->used;
	}
	return done;
}

int kcache_submit_sized(struct kcache *cache, struct kcache_op *ops, size_t op_size, size_t count)
{
	struct kcache_batch batch = { .ops = (uintptr_t)ops, .op_size = (uint32_t)op_size };
	struct pack pack = {};

	if (unlikely(!op_size_valid(op_size)))
		return -EINVAL;
	while (count) {
		int done;

		batch.count = count < KCACHE_BATCH_MAX ? (uint32_t)count : KCACHE_BATCH_MAX;
		done = unlikely(pack.used) ? run_after(cache, &batch, &pack) :
					     device_call(cache->fd, KCACHE_IOC_BATCH, &batch);
		if (done == -EINTR)
			continue;
		if (done < 0)
			return done;
		count -= (size_t)done;
		if (count)
			note_end(&pack, &batch, (uint32_t)done);
		batch.ops += (size_t)done * op_size;
	}
	return 0;
}
