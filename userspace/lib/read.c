// SPDX-License-Identifier: MIT
/* Gets and stats: from the mapping where that gives the kernel's answer, and else from the kernel. */
#include "internal.h"

#define NS_PER_MS	1000000
/* How far the two clocks may differ and still be taken for the kernel's. */
#define CLOCK_SKEW_NS	500000
/* Each read's witness is on the stack. Among more, some write is likely to have come near one. */
#define MAPPED_SNAPSHOT_MAX 1024

static uint64_t clock_ns(clockid_t id)
{
	struct timespec now;

	clock_gettime(id, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/*
 * Read the kernel's clock, if this process can. Entering a time namespace moves its
 * CLOCK_BOOTTIME unannounced, and setting the time moves CLOCK_REALTIME before the header
 * knows. Neither moves both, so the clock is known if the two agree.
 */
bool kcache_read_clock(const struct kcache_header *header, struct read_clock *clock)
{
	uint64_t by_boot = clock_ns(CLOCK_BOOTTIME);
	uint64_t by_wall = clock_ns(CLOCK_REALTIME) - (uint64_t)read_once(header->unix_offset_ns);

	if (by_wall - by_boot + CLOCK_SKEW_NS > 2 * CLOCK_SKEW_NS)
		return false;
	clock->now = (by_wall > by_boot ? by_wall : by_boot) / NS_PER_MS;
	clock->unix_offset = read_once(header->unix_offset);
	return true;
}

static uint64_t next_random(uint64_t salt)
{
	static __thread uint64_t state;

	state = state * 6364136223846793005ULL + salt;
	return state;
}

/* Each new process starts from the same state, so the header's clock is mixed in. */
uint32_t kcache_thread_random(void *view)
{
	return (uint32_t)(next_random(read_once(view_header(view)->now) * 0x9e3779b97f4a7c15) >> 32);
}

/* Returns 0, or how a read goes to the kernel so that those who sample the accesses see it. */
int kcache_draw_sample(uint32_t any_period, uint64_t hash)
{
	union kcache_sample_periods periods = { .any = any_period };

	if (periods.by_access && !(uint16_t)(next_random(hash) >> 48 & (periods.by_access - 1U)))
		return READ_SAMPLED;
	if (unlikely(periods.by_key) && !(hash & (periods.by_key - 1U)))
		return READ_BY_KERNEL;
	return 0;
}

/* Whether the handle's *@view is ready. If not, @reads are counted towards making it so. */
static always_inline bool find_view(struct kcache *cache, size_t reads, const struct view **view)
{
	*view = load_acquire(cache->view);
	if (likely(load_acquire((*view)->table_limit)))
		return true;
	*view = kcache_view_warm_up(cache, reads);
	return *view;
}

/* A whole value into a buffer, with no reply. Returns what view_read() does. */
static always_inline int read_value(struct kcache *cache, const void *key, size_t key_len,
				    struct read *read)
{
	struct read_clock clock = {};
	struct kcache_reply reply;
	const struct view *view;
	int result;

	if (unlikely(key_len > KCACHE_KEY_MAX || !find_view(cache, 1, &view)))
		return READ_BY_KERNEL;
	read->key = (struct kcache_key){ .bytes = key, .len = (uint32_t)key_len, .db = cache->db };
	result = view_read(view, read, &clock, &reply);
	if (likely(is_answer(result)))
		add_to_counter(counter_for(view_own_lane(view), 0, result), 1);
	return result;
}

static uint32_t flags_for_kernel(int no_answer)
{
	return no_answer == READ_SAMPLED ? KCACHE_F_SAMPLED : 0;
}

static never_inline ssize_t get_by_kernel(struct kcache *cache, const void *key, size_t key_len,
					  void *buf, size_t buf_len, int no_answer)
{
	struct kcache_op op;

	op_prep(cache, &op, KCACHE_OP_GET, key, key_len);
	kcache_op_buf(&op, buf, buf_len);
	op.flags = flags_for_kernel(no_answer);
	return op_run(cache, &op);
}

ssize_t kcache_get(struct kcache *cache, const void *key, size_t key_len, void *buf, size_t buf_len)
{
	struct read read = { .flags = READ_NO_TTL, .buf = buf, .buf_len = buf_len };
	int result = read_value(cache, key, key_len, &read);

	if (likely(is_answer(result)))
		return result;
	return get_by_kernel(cache, key, key_len, buf, buf_len, result);
}

/* A small value from the mapping into memory from malloc(). Returns what view_read() does. */
static ssize_t read_value_alloc(struct kcache *cache, const void *key, size_t key_len, void **value)
{
	char stack[STACK_VALUE_MAX] uninitialized;
	/* With no end to the buffer, a value that is too large for the stack is the kernel's. */
	struct read read = { .flags = READ_NO_TTL, .buf = stack, .buf_len = UINT32_MAX };
	int len = read_value(cache, key, key_len, &read);

	_Static_assert(STACK_VALUE_MAX > KCACHE_SHAPE_INLINE_MAX, "any small value must fit");
	*value = NULL;
	if (len < 0)
		return len;
	*value = kcache_dup_value(stack, (size_t)len);
	return *value ? len : -ENOMEM;
}

ssize_t kcache_get_alloc(struct kcache *cache, const void *key, size_t key_len, void **value)
{
	ssize_t len = read_value_alloc(cache, key, key_len, value);
	struct kcache_op op;

	if (likely(is_answer((int)len)))
		return len;
	op_prep(cache, &op, KCACHE_OP_GET, key, key_len);
	op.flags = flags_for_kernel((int)len);
	return kcache_exec_alloc(cache, &op, value);
}

ssize_t kcache_get_mapped_hit(struct kcache *cache, const void *key, size_t key_len,
			      uint64_t refresh_ms, void *buf, size_t buf_len)
{
	struct read read = {
		.flags = READ_HIT_ONLY | READ_NO_TTL, .buf = buf, .buf_len = buf_len,
		.margin_ms = refresh_ms + !!refresh_ms,
	};
	int len;

	if (refresh_ms > KCACHE_TTL_MAX)
		return -ENOENT;
	/* Any small value fits then, and a large one is left to the kernel without being counted. */
	if (buf_len >= KCACHE_SHAPE_INLINE_MAX)
		read.buf_len = UINT32_MAX;
	len = read_value(cache, key, key_len, &read);
	return len < 0 ? -ENOENT : len;
}

/* Whether the kernel would take @op as it is. If not, it is the kernel that says why. */
static always_inline bool is_valid_read(const struct kcache_op *op, bool is_get, uint32_t flags)
{
	uint32_t allowed = KCACHE_F_PEEK | KCACHE_F_ABSTIME | KCACHE_F_MARKS;
	uint64_t stray = op->jitter | op->pad | op->pad2 | op->value_len | op->value |
			 (uint64_t)op->ttl_ms | op->version | op->args[1] | op->args[2];

	if (is_get)
		allowed |= KCACHE_F_RANGE | KCACHE_F_PACKED;
	else
		stray |= op->buf | op->buf_len;
	if (!(flags & KCACHE_F_RANGE))
		stray |= op->args[0];
	return !(stray | (flags & ~allowed) | op->db / KCACHE_DATABASES);
}

/* Answer @op, whose value goes @skip bytes into its buffer. Returns what view_read() does. */
static always_inline int read_op(const struct view *view, struct kcache_op *op, bool is_get,
				 uint32_t flags, uint32_t hints, uint32_t skip,
				 struct read_clock *clock, struct witness *witness)
{
	struct read read = {
		.key = { .bytes = op->key, .len = op->key_len, .db = op->db },
		.flags = flags | hints | (is_get ? 0 : READ_NO_VALUE),
		.buf = (char *)(uintptr_t)(op->buf + skip),
		.buf_len = op->buf_len > skip ? op->buf_len - skip : 0,
		.offset = op->offset,
		.witness = witness,
	};
	int result;

	if (unlikely(!is_valid_read(op, is_get, flags)))
		return READ_BY_KERNEL;
	if (unlikely(op->key_len > KCACHE_KEY_INLINE)) {
		if (op->key_len > KCACHE_KEY_MAX)
			return READ_BY_KERNEL;
		read.key.bytes = (const __u8 *)(uintptr_t)op->key_addr;
	}
	result = view_read(view, &read, clock, &op->reply);
	reply_skip(&op->reply, flags, skip, read.marks);
	return result;
}

static never_inline int read_any_op(const struct view *view, struct kcache_op *op, uint32_t hints,
				    uint32_t skip, struct read_clock *clock)
{
	return read_op(view, op, op->opcode == KCACHE_OP_GET, op->flags, hints, skip, clock, NULL);
}

/* Run a copy of @op in the kernel, as a sampled read whose value goes @skip bytes into its buffer. */
static never_inline int run_sampled(struct kcache *cache, struct kcache_op *op, uint32_t skip)
{
	struct kcache_op copy = *op;
	int result;

	copy.flags |= KCACHE_F_SAMPLED;
	copy.buf += skip;
	copy.buf_len -= copy.buf_len < skip ? copy.buf_len : skip;
	result = op_run(cache, &copy);
	op->reply = copy.reply;
	reply_skip(&op->reply, op->flags, skip, copy.reply.marks);
	return result;
}

int kcache_run_read(struct kcache *cache, struct kcache_op *op, uint32_t hints)
{
	struct read_clock clock = {};
	int result = READ_BY_KERNEL;
	const struct view *view;

	if (likely(find_view(cache, 1, &view)))
		result = read_any_op(view, op, hints, 0, &clock);
	if (likely(is_answer(result))) {
		add_to_counter(counter_for(view_own_lane(view), op->flags, result), 1);
		return result;
	}
	return result == READ_SAMPLED ? run_sampled(cache, op, 0) : op_run(cache, op);
}

/* Add what a batch has counted for itself to the lane. Each atomic addition stalls the CPU. */
static void add_to_lane(const struct view *view, const struct kcache_lane *counts)
{
	struct kcache_lane *lane = view_own_lane(view);

	if (counts->hits)
		add_to_counter(&lane->hits, counts->hits);
	if (counts->misses)
		add_to_counter(&lane->misses, counts->misses);
	if (counts->peeks)
		add_to_counter(&lane->peeks, counts->peeks);
}

/**
 * struct batch - The reads of one call
 * @cache: The handle.
 * @view: Its view, which is ready.
 * @end: The end of the operations, or the first that is left to the kernel.
 * @pack: Where the packed gets have ended so far.
 * @counts: The hits, misses and peeks so far.
 * @clock: The clock of the call.
 */
struct batch {
	struct kcache *cache;
	const struct view *view;
	struct kcache_op *end;
	struct pack *pack;
	struct kcache_lane counts;
	struct read_clock clock;
};

static inline uint32_t packed_before(const struct batch *batch, const struct kcache_op *op, bool packed)
{
	return packed && op->buf == batch->pack->buf ? batch->pack->used : 0;
}

/* Finish a read for which the mapping gave @result. Returns false if it ends the batch instead. */
static always_inline bool finish_read(struct batch *batch, struct kcache_op *op, uint32_t flags,
				      bool packed, int result)
{
	uint32_t skip = packed_before(batch, op, packed);

	if (likely(result >= 0 && !(flags & KCACHE_F_PEEK))) {
		batch->counts.hits++;
	} else if (is_answer(result)) {
		++*counter_for(&batch->counts, flags, result);
	} else if (result == READ_SAMPLED) {
		result = run_sampled(batch->cache, op, skip);
	} else {
		batch->end = op;
		return false;
	}
	op->reply.result = result;
	if (packed)
		*batch->pack = (struct pack){ op->buf, skip + (result > 0 ? (uint32_t)result : 0) };
	return true;
}

static inline bool is_get_with(const struct kcache_op *op, uint32_t flags)
{
	return op->opcode == KCACHE_OP_GET && op->flags == flags;
}

/* Run the gets from @op on that have just @flags. Returns the next operation. */
static always_inline struct kcache_op *run_gets(struct batch *batch, struct kcache_op *op,
						uint32_t flags)
{
	const struct view *view = batch->view;
	bool packed = flags & KCACHE_F_PACKED;

	do {
		int result = read_op(view, op, true, 0, 0, packed_before(batch, op, packed),
				     &batch->clock, NULL);

		if (!finish_read(batch, op, flags, packed, result))
			break;
	} while (++op != batch->end && is_get_with(op, flags));
	return op;
}

/* Loops with their constants folded save a fifth of the benchmark's case "get32". */
static never_inline struct kcache_op *run_plain_gets(struct batch *batch, struct kcache_op *op)
{
	return run_gets(batch, op, 0);
}

static never_inline struct kcache_op *run_packed_gets(struct batch *batch, struct kcache_op *op)
{
	return run_gets(batch, op, KCACHE_F_PACKED);
}

static struct kcache_op *run_other_read(struct batch *batch, struct kcache_op *op)
{
	int result = read_any_op(batch->view, op, 0, packed_before(batch, op, is_packed(op)),
				 &batch->clock);

	return finish_read(batch, op, op->flags, is_packed(op), result) ? op + 1 : op;
}

size_t kcache_run_mapped_reads(struct kcache *cache, struct kcache_op *ops, size_t count,
			       struct pack *pack)
{
	struct batch batch = { .cache = cache, .end = ops + count, .pack = pack };
	struct kcache_op *op = ops;

	if (!find_view(cache, count, &batch.view))
		return 0;
	while (op != batch.end && is_read(op)) {
		if (is_get_with(op, 0))
			op = run_plain_gets(&batch, op);
		else if (is_get_with(op, KCACHE_F_PACKED))
			op = run_packed_gets(&batch, op);
		else
			op = run_other_read(&batch, op);
	}
	add_to_lane(batch.view, &batch.counts);
	return (size_t)(op - ops);
}

size_t kcache_run_mapped_snapshot(struct kcache *cache, struct kcache_op *ops, size_t count,
				  bool *confirmed)
{
	struct witness witnesses[MAPPED_SNAPSHOT_MAX] uninitialized;
	struct batch batch = { .cache = cache };
	size_t done;

	*confirmed = false;
	if (count > MAPPED_SNAPSHOT_MAX || !find_view(cache, count, &batch.view))
		return 0;
	for (done = 0; done < count; done++) {
		struct kcache_op *op = &ops[done];
		int result = read_op(batch.view, op, op->opcode == KCACHE_OP_GET, op->flags, 0, 0,
				     &batch.clock, &witnesses[done]);

		if (!finish_read(&batch, op, op->flags, false, result))
			break;
	}
	add_to_lane(batch.view, &batch.counts);

	/* No count goes back, so segments that still have theirs were as read when the last read ended. */
	*confirmed = done == count;
	for (size_t i = 0; i < done && *confirmed; i++)
		*confirmed = has_stood_still(view_header(batch.view), &witnesses[i]);
	return done;
}
