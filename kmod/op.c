// SPDX-License-Identifier: GPL-2.0
/* Running operations, alone and in batches. */

#include <linux/nospec.h>
#include <linux/prefetch.h>
#include <linux/sched/signal.h>

#include "intake.h"
#include "op.h"
#include "pack.h"
#include "read.h"
#include "replica.h"
#include "rules.h"

#define CHUNK_OPS	((u32)(KCACHE_BUFFER_MAX / sizeof(struct kcache_op)))
/* A smaller table stays in the CPU's caches. */
#define PREFETCH_ABOVE	SZ_2M

/* Check the operation and set up its key. @hash is that of the key, if the key is inline. */
static __always_inline int admit(struct kcache_request *req, struct kcache_op *op, u64 hash,
				 u8 opcode, u32 flags)
{
	const struct rule *rule = &rules[opcode];
	int err = check(op, opcode, flags);
	u32 len = op->key_len;

	if (unlikely(err))
		return err;
	if (rule->uses & WRITES && unlikely(!req->client->writable))
		return -EACCES;
	err = kcache_gate(req->client, rule->uses & WRITES, rule->uses & READS || flags & F(GET));
	if (unlikely(err))
		return err;

	/* The remainder keeps speculation from going past the check. */
	req->key = (struct kcache_key){ op->key, hash, len, op->db % KCACHE_DATABASES };
	if (unlikely(len > KCACHE_KEY_INLINE)) {
		req->key.bytes = kcache_buffer_fill(&req->key_buffer, op->key_addr, len);
		if (IS_ERR(req->key.bytes))
			return PTR_ERR(req->key.bytes);
		req->key.hash = kcache_hash(req->cache, req->key.bytes, len);
	}
	return 0;
}

static __always_inline int count_rejection(struct kcache_request *req, int result)
{
	if (unlikely(result < 0) && (result == -ENOSPC || result == -EFBIG))
		kcache_count(req->cache, KCACHE_REJECTED);
	return result;
}

static noinline int run_any(struct kcache_request *req, struct kcache_op *op, u64 hash)
{
	u8 opcode = op->opcode;

	if (!opcode || opcode > KCACHE_OP_LAST)
		return -EOPNOTSUPP;
	opcode = array_index_nospec(opcode, KCACHE_OP_LAST + 1);
	return admit(req, op, hash, opcode, op->flags) ?:
	       count_rejection(req, rules[opcode].run(req));
}

/* The two operations that matter most: the same code, with constants that let most of it go. */
static __always_inline int run_plain_get(struct kcache_request *req, struct kcache_op *op, u64 hash)
{
	int result = admit(req, op, hash, KCACHE_OP_GET, 0) ?:
		     kcache_read_lockless(req, op, 0, req->out_buffer.small,
					  sizeof(req->out_buffer.small));

	return likely(result >= -MAX_ERRNO) ? result : kcache_read_again(req, result);
}

static __always_inline int run_plain_set(struct kcache_request *req, struct kcache_op *op, u64 hash)
{
	return admit(req, op, hash, KCACHE_OP_SET, 0) ?:
	       count_rejection(req, kcache_set_plain(req));
}

static __always_inline void begin(struct kcache_request *req, struct kcache_op *op)
{
	req->op = op;
	op->reply = (struct kcache_reply){ .size = -1, .ttl_ms = KCACHE_NO_TTL };
}

static __always_inline int run(struct kcache_request *req, struct kcache_op *op, u64 hash)
{
	if (op->opcode == KCACHE_OP_GET && !op->flags)
		return run_plain_get(req, op, hash);
	if (op->opcode == KCACHE_OP_SET && !op->flags)
		return run_plain_set(req, op, hash);
	return run_any(req, op, hash);
}

/* A small value waits in the pack. Anything else goes straight to its place in the buffer. */
static __always_inline bool run_packed_get(struct kcache_request *req, struct kcache_op *op,
					   u64 hash, struct kcache_pack *pack)
{
	int len = KCACHE_READ_NEEDS_BUFFER;

	if (!kcache_pack_enter(pack, op))
		return false;
	if (unlikely(!pack->staged))
		pack->staged = kcache_scratch_alloc();
	if (likely(op->flags == F(PACKED) && op->key_len <= KCACHE_KEY_INLINE && pack->staged))
		len = admit(req, op, hash, KCACHE_OP_GET, F(PACKED)) ?:
		      kcache_read_to(req, op, F(PACKED), pack->staged + pack->nr_staged,
				     KCACHE_BUFFER_MAX - pack->nr_staged);
	if (likely(len >= 0)) {
		pack->nr_staged += len;
	} else if (len < -MAX_ERRNO) {
		if (!kcache_pack_flush(pack))
			return false;
		len = run_any(req, op, hash);
	}
	pack->used += max(len, 0);
	op->reply.result = len;
	return true;
}

/* Returns false after a fault. */
static __always_inline bool put_reply(struct kcache_op __user *user_op,
				      const struct kcache_reply *reply)
{
	if (!user_write_access_begin(&user_op->reply, sizeof(*reply)))
		return false;
	unsafe_put_user(reply->result, &user_op->reply.result, fault);
	unsafe_put_user(reply->size, &user_op->reply.size, fault);
	unsafe_put_user(reply->version, &user_op->reply.version, fault);
	unsafe_put_user(reply->ttl_ms, &user_op->reply.ttl_ms, fault);
	unsafe_put_user(reply->number, &user_op->reply.number, fault);
	user_write_access_end();
	return true;
fault:
	user_write_access_end();
	return false;
}

static __always_inline u64 hash_if_inline(struct kcache *cache, const struct kcache_op *op)
{
	if (unlikely(op->key_len > KCACHE_KEY_INLINE))
		return 0;
	return __kcache_siphash(op->key, op->key_len, &cache->secret);
}

static __always_inline void request_init(struct kcache_request *req, struct kcache_client *client)
{
	req->cache = client->cache;
	req->client = client;
	req->value = NULL;
	req->now = 0;
	req->key_buffer.big = NULL;
	req->in_buffer.big = NULL;
	req->out_buffer.big = NULL;
}

static __always_inline void request_exit(struct kcache_request *req)
{
	kcache_buffer_release(&req->key_buffer);
	kcache_buffer_release(&req->in_buffer);
	kcache_buffer_release(&req->out_buffer);
}

/* @size is the caller's idea of the size of an operation, and no less than ours. */
long kcache_run_op(struct kcache_client *client, struct kcache_op __user *user_op, size_t size)
{
	/* Zeroing these would cost a tenth of a get. Only the reply goes out, set in full. */
	struct kcache_request req __uninitialized;
	struct kcache_op op __uninitialized;
	int err;

	if (likely(size == sizeof(op)))
		err = copy_from_user(&op, user_op, sizeof(op)) ? -EFAULT : 0;
	else
		err = copy_struct_from_user(&op, sizeof(op), user_op, size);
	if (err)
		return err;

	request_init(&req, client);
	begin(&req, &op);
	op.reply.result = run(&req, &op, hash_if_inline(client->cache, &op));
	request_exit(&req);
	kcache_count(client->cache, KCACHE_COMMANDS);
	return put_reply(user_op, &op.reply) ? op.reply.result : -EFAULT;
}

/* Returns how many of @count operations could be fetched, or the error if that is none. */
static int fetch(struct kcache_op *ops, const void __user *from, u32 count, u32 op_size)
{
	unsigned long missing;

	if (unlikely(op_size != sizeof(*ops)))
		return copy_struct_from_user(ops, sizeof(*ops), from, op_size) ?: 1;
	missing = copy_from_user(ops, from, count * sizeof(*ops));
	return count - DIV_ROUND_UP(missing, sizeof(*ops)) ?: -EFAULT;
}

/* Until an operation of a batch runs, the room for its reply holds the hash of its key. */
#define hash_of(op)	((op)->reply.version)

/* Start the cache misses of all the operations at once, rather than wait for each in turn. */
static void prefetch_buckets(struct kcache *cache, const struct kcache_op *ops, int count)
{
	int idx = srcu_read_lock(&kcache_srcu), i;
	struct kcache_table *table = kcache_table(cache, ops->db % KCACHE_DATABASES);

	if (table && atomic_read(&table->nr_segments) > PREFETCH_ABOVE / PAGE_SIZE) {
		for (i = 0; i < count; i++) {
			struct kcache_segment *seg;

			seg = kcache_table_segment(table, kcache_hash_position(hash_of(&ops[i])));
			prefetch(seg);
			prefetch(&seg->buckets[kcache_hash_bucket(hash_of(&ops[i]))]);
		}
	}
	srcu_read_unlock(&kcache_srcu, idx);
}

/* Run the sets whose values have been brought in. Returns how many ran, or -EFAULT. */
static noinline int run_sets(struct kcache_request *req, struct kcache_op *ops,
			     void __user *user_op, const struct kcache_intake *intake)
{
	struct kcache_op *op = ops;

	do {
		u64 hash = hash_of(op);

		begin(req, op);
		req->value = kcache_intake_value(intake, op);
		op->reply.result = op->flags ? run_any(req, op, hash) : run_plain_set(req, op, hash);
		if (!put_reply(user_op, &op->reply))
			return -EFAULT;
		user_op += intake->batch->op_size;
	} while (++op != intake->end && !signal_pending(current));
	req->value = NULL;
	return op - ops;
}

/* Run @op, and perhaps some after it. Returns how many, or -EFAULT if no reply can report that. */
static __always_inline int run_next(struct kcache_request *req, struct kcache_op *op,
				    void __user *user_op, struct kcache_pack *pack,
				    struct kcache_intake *intake)
{
	u64 hash = hash_of(op);

	if (op->opcode == KCACHE_OP_GET && op->flags & F(PACKED)) {
		begin(req, op);
		if (!run_packed_get(req, op, hash, pack))
			return -EFAULT;
	} else {
		/* This operation may read what an earlier get has returned. */
		if (!kcache_pack_flush(pack))
			return -EFAULT;
		if (op->opcode == KCACHE_OP_SET && kcache_intake_fill(intake, op))
			return run_sets(req, op, user_op, intake);
		begin(req, op);
		op->reply.result = run(req, op, hash);
	}
	return put_reply(user_op, &op->reply) ? 1 : -EFAULT;
}

/* @batch has been checked. */
long kcache_run_batch(struct kcache_client *client, const struct kcache_batch *batch)
{
	void __user *user_op = u64_to_user_ptr(batch->ops);
	struct kcache_request req __uninitialized;
	struct kcache_op *ops = kcache_scratch_alloc(), *op;
	struct kcache_intake intake = { .batch = batch };
	struct kcache_pack pack = {};
	long done = 0;

	if (!ops)
		return -ENOMEM;
	request_init(&req, client);

	while (done < batch->count) {
		int count = fetch(ops, user_op, min_t(u32, batch->count - done, CHUNK_OPS),
				  batch->op_size), ran, i;

		if (count < 0) {
			done = done ?: count;
			break;
		}
		for (i = 0; i < count; i++)
			hash_of(&ops[i]) = hash_if_inline(req.cache, &ops[i]);
		prefetch_buckets(req.cache, ops, count);
		intake.last = ops + count;
		for (op = ops; op != ops + count; op += ran) {
			ran = run_next(&req, op, user_op, &pack, &intake);
			if (ran < 0) {
				done = ran;
				goto out;
			}
			done += ran;
			user_op += ran * batch->op_size;
			if (signal_pending(current))
				goto out;
		}
		cond_resched();
	}
out:
	if (!kcache_pack_flush(&pack))
		done = -EFAULT;
	kcache_scratch_free(pack.staged);
	kcache_scratch_free(intake.bytes);
	request_exit(&req);
	kcache_scratch_free(ops);
	this_cpu_add(client->cache->cpu->counters[KCACHE_COMMANDS], max(done, 0L));
	return done;
}
