// SPDX-License-Identifier: MIT
/* Running any number of operations in order: reads from the mapping, and the rest in batches. */
#include "internal.h"

/* So many reads in a row save more by the mapping than ending a batch for them costs. */
#define READS_WORTH_A_BREAK	4

static uint32_t packed_offset(const struct kcache_op *op)
{
	return op->flags & KCACHE_F_MARKS ? op->reply.offset : (uint32_t)op->reply.number;
}

static void note_end(struct pack *pack, const struct kcache_batch *batch, uint32_t done)
{
	while (done--) {
		const struct kcache_op *op = op_at(batch, done);

		if (is_packed(op)) {
			pack->buf = op->buf;
			pack->used = packed_offset(op) + (op->reply.result > 0 ? op->reply.result : 0);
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
			reply_skip(&op->reply, op->flags, packed_offset(op) + pack->used,
				   op->reply.marks);
	}
	return done;
}

/*
 * How many of @count operations go to the kernel together: those before the next run of reads
 * that follows a write. After a read that the mapping could not answer, others are like it.
 */
static uint32_t before_next_reads(const struct kcache_op *ops, uint32_t count)
{
	uint32_t next = 0;

	while (next < count && is_read(&ops[next]))
		next++;
	for (; next + READS_WORTH_A_BREAK <= count; next++) {
		uint32_t reads = READS_WORTH_A_BREAK;

		/* From the end, so that a batch of writes is passed over in long steps. */
		while (reads && is_read(&ops[next + reads - 1]))
			reads--;
		if (!reads)
			return next;
		next += reads - 1;
	}
	return count;
}

int kcache_submit_sized(struct kcache *cache, struct kcache_op *ops, size_t op_size, size_t count)
{
	struct kcache_batch batch = { .ops = (uintptr_t)ops, .op_size = (uint32_t)op_size };
	/* The kernel has an error for a missing array, and checks fields that we do not know. */
	const bool may_map = ops && op_size == sizeof(*ops) &&
			     read_once(cache->mapping.state) != MAPPING_REFUSED;
	struct pack pack = {};

	if (unlikely(!op_size_valid(op_size)))
		return -EINVAL;
	while (count) {
		int done;

		if (may_map && is_read(op_at(&batch, 0))) {
			size_t answered = kcache_run_mapped_reads(cache, op_at(&batch, 0), count, &pack);

			count -= answered;
			batch.ops += answered * op_size;
			if (!count)
				break;
		}
		batch.count = count < KCACHE_BATCH_MAX ? (uint32_t)count : KCACHE_BATCH_MAX;
		if (may_map)
			batch.count = before_next_reads(op_at(&batch, 0), batch.count);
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
