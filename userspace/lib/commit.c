// SPDX-License-Identifier: MIT
/* Many keys as one: a transaction, a snapshot, and the swap of two databases. */
#include <stdlib.h>

#include "internal.h"

int kcache_commit_sized(struct kcache *cache, const struct kcache_op *ops, size_t op_size,
			size_t count)
{
	struct kcache_batch batch = {
		.ops = (uintptr_t)ops, .count = (uint32_t)count, .op_size = (uint32_t)op_size,
	};

	if (unlikely(!op_size_valid(op_size)))
		return -EINVAL;
	if (unlikely(batch.count != count))
		return -ETOOMANYREFS;
	return device_call(cache->fd, KCACHE_IOC_COMMIT, &batch);
}

/*
 * Have the kernel test the versions that the reads have found. Reading them again would
 * prove less: a key can come and go between two looks.
 */
static int confirm_reads(struct kcache *cache, const struct kcache_batch *reads, size_t count)
{
	struct kcache_op *conditions = reallocarray(NULL, count, sizeof(*conditions));
	int err = conditions ? 0 : -ENOMEM;

	for (size_t i = 0; i < count && !err; i++) {
		const struct kcache_op *read = op_at(reads, i);
		const void *key = read->key;
		int result = read->reply.result;

		if (result < 0 && result != -ENOENT && result != -ENOBUFS) {
			err = result;
			break;
		}
		if (read->key_len > KCACHE_KEY_INLINE)
			key = (const void *)(uintptr_t)read->key_addr;
		kcache_prep_db(read->db, &conditions[i], KCACHE_OP_STAT, key, read->key_len);
		conditions[i].flags = KCACHE_F_IF_VERSION;
		conditions[i].version = read->reply.version;
	}
	if (!err)
		err = kcache_commit(cache, conditions, count);
	free(conditions);
	return err;
}

int kcache_snapshot_sized(struct kcache *cache, struct kcache_op *ops, size_t op_size, size_t count)
{
	const struct kcache_batch reads = { .ops = (uintptr_t)ops, .op_size = (uint32_t)op_size };
	bool confirmed = !count;
	size_t done = 0;
	int err;

	if (unlikely(!op_size_valid(op_size)))
		return -EINVAL;
	for (size_t i = 0; i < count; i++) {
		if (!is_read(op_at(&reads, i)) || is_packed(op_at(&reads, i)))
			return -EINVAL;
	}
	if (count && op_size == sizeof(*ops))
		done = kcache_run_mapped_snapshot(cache, ops, count, &confirmed);
	if (confirmed)
		return 0;
	err = kcache_submit_sized(cache, op_at(&reads, done), op_size, count - done);
	return err ? err : confirm_reads(cache, &reads, count);
}

int kcache_swap(struct kcache *cache, unsigned int other_db)
{
	struct kcache_op op;

	op_prep(cache, &op, KCACHE_OP_SWAP, NULL, 0);
	op.other_db = other_db;
	return op_run(cache, &op);
}

int kcache_identities(struct kcache *cache, struct kcache_identities *identities)
{
	return device_call(cache->fd, KCACHE_IOC_IDENTITIES, identities);
}
