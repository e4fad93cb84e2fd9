// SPDX-License-Identifier: MIT
/*
 * One caller's way through a miss, in steps. The kernel decides who computes and who waits.
 * Here, whatever keeps the cache from granting a lease becomes "compute for yourself".
 */
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "internal.h"

#define DEFAULT_HOLD_MS	30000
#define DEFAULT_WAIT_MS	120000

struct kcache_lease {
	struct kcache *cache;
	const void *key;
	size_t key_len;
	uint64_t hold_ms, wait_ms, refresh_ms;
	uint64_t token;		/* of the lease or of the place in its queue; else 0 */
	int refusal;		/* why the cache gave neither */
	bool waiting;
	int eventfd;		/* -1 until the first poll */
	int timeout_ms;		/* until a waiter has to ask again, even if it is not woken */
	pid_t pid;		/* a forked child must not end its parent's lease */
};

/* Where a value goes: to *@allocated, from malloc(); or if that is NULL, to the caller's @buf. */
struct destination {
	void **allocated;
	void *buf;
	size_t *buf_len;
};

#define ALLOCATED(value) (&(struct destination){ .allocated = (value) })

static int exec_for_value(struct kcache *cache, struct kcache_op *op, const struct destination *to)
{
	if (to->allocated)
		return kcache_exec_alloc(cache, op, to->allocated);
	kcache_op_buf(op, to->buf, *to->buf_len);
	if (kcache_exec(cache, op) == -ENOBUFS)
		*to->buf_len = (size_t)op->reply.size;
	return op->reply.result;
}

static void release(struct kcache_lease *lease, uint32_t flags)
{
	struct kcache_op op;

	if (!lease->token || lease->pid != getpid())
		return;
	op_prep(lease->cache, &op, KCACHE_OP_RELEASE, lease->key, lease->key_len);
	op.flags = flags;
	op.version = lease->token;
	op_run(lease->cache, &op);
	lease->token = 0;
}

static bool is_callers_mistake(int err)
{
	return err == -ENAMETOOLONG || err == -ERANGE || err == -EFAULT || err == -EBADF ||
	       err == -ENOTTY || err == -ENOBUFS;
}

/* Nothing will be stored: without a lease the result could bury a delete made meanwhile. */
static ssize_t read_without_lease(struct kcache_lease *lease, int refusal,
				  const struct destination *to)
{
	struct kcache_op op;
	int len;

	release(lease, 0);
	lease->refusal = refusal;
	op_prep(lease->cache, &op, KCACHE_OP_GET, lease->key, lease->key_len);
	len = exec_for_value(lease->cache, &op, to);
	return len >= 0 || is_callers_mistake(len) ? len : -ENOENT;
}

/* Ask for the value or the lease, from the place in the queue if there is one. */
static ssize_t ask(struct kcache_lease *lease, uint32_t flags, const struct destination *to)
{
	struct kcache_op op;
	int ret;

	op_prep(lease->cache, &op, KCACHE_OP_LEASE, lease->key, lease->key_len);
	op.flags = flags;
	op.version = lease->token;
	op.lease.hold_ms = lease->hold_ms;
	op.lease.wait_ms = lease->wait_ms;
	op.lease.refresh_ms = lease->refresh_ms;
	op.reply.token = 0;
	ret = exec_for_value(lease->cache, &op, to);

	if (op.reply.token && !lease->pid)
		lease->pid = getpid();
	if (op.reply.token || ret >= 0)
		lease->token = op.reply.token;
	lease->waiting = ret == -EINPROGRESS || (ret == -EINTR && lease->token);
	if (lease->waiting)
		lease->timeout_ms = op.reply.ttl_ms < INT32_MAX ? (int)op.reply.ttl_ms : INT32_MAX;
	if (ret >= 0 || ret == -ENOENT || lease->waiting || is_callers_mistake(ret))
		return ret;
	return read_without_lease(lease, ret, to);
}

/* A hit needs no memory of its own, so a lease starts on the stack. */
static struct kcache_lease *move_to_heap(const struct kcache_lease *from)
{
	struct kcache_lease *lease = malloc(sizeof(*lease) + from->key_len);

	if (!lease)
		return NULL;
	*lease = *from;
	lease->key = lease + 1;
	if (from->key_len)
		memcpy(lease + 1, from->key, from->key_len);
	/* One who has waited takes the value that comes, however short its life. */
	lease->refresh_ms = 0;
	return lease;
}

static ssize_t begin_in_kernel(struct kcache *cache, const void *key, size_t key_len,
			       const struct kcache_fetch_options *options,
			       const struct destination *to, struct kcache_lease **lease)
{
	struct kcache_lease first = {
		.cache = cache, .key = key, .key_len = key_len, .eventfd = -1,
		.hold_ms = options->hold_ms ? options->hold_ms : DEFAULT_HOLD_MS,
		.wait_ms = options->wait_ms ? options->wait_ms : DEFAULT_WAIT_MS,
		.refresh_ms = options->refresh_ms,
	};
	ssize_t ret;

	if (cache->read_only)
		ret = read_without_lease(&first, -EACCES, to);
	else
		ret = ask(&first, KCACHE_F_QUEUE, to);
	if (!first.token && ret != -ENOENT)
		return ret;

	*lease = move_to_heap(&first);
	if (*lease)
		return ret;
	release(&first, 0);
	return ret >= 0 ? ret : -ENOMEM;
}

ssize_t kcache_lease_begin(struct kcache *cache, const void *key, size_t key_len,
			   const struct kcache_fetch_options *options, void **value,
			   struct kcache_lease **lease)
{
	char stack[STACK_VALUE_MAX] uninitialized;
	struct kcache_fetch_options known;
	ssize_t ret = kcache_copy_options(&known, sizeof(known), options);

	*value = NULL;
	*lease = NULL;
	if (ret)
		return ret;
	ret = kcache_get_mapped_hit(cache, key, key_len, known.refresh_ms, stack, sizeof(stack));
	if (ret < 0)
		return begin_in_kernel(cache, key, key_len, &known, ALLOCATED(value), lease);
	*value = kcache_dup_value(stack, (size_t)ret);
	return *value ? ret : -ENOMEM;
}

ssize_t kcache_lease_begin_into(struct kcache *cache, const void *key, size_t key_len,
				const struct kcache_fetch_options *options, void *buf,
				size_t *buf_len, struct kcache_lease **lease)
{
	struct kcache_fetch_options known;
	ssize_t ret = kcache_copy_options(&known, sizeof(known), options);

	*lease = NULL;
	if (ret)
		return ret;
	ret = kcache_get_mapped_hit(cache, key, key_len, known.refresh_ms, buf, *buf_len);
	if (ret >= 0)
		return ret;
	return begin_in_kernel(cache, key, key_len, &known,
			       &(struct destination){ .buf = buf, .buf_len = buf_len }, lease);
}

ssize_t kcache_lease_wait(struct kcache_lease *lease, void **value)
{
	*value = NULL;
	return lease->waiting ? ask(lease, 0, ALLOCATED(value)) : -EINVAL;
}

static int attach_eventfd(struct kcache_lease *lease)
{
	struct kcache_op op;

	lease->eventfd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (lease->eventfd < 0)
		return -errno;
	op_prep(lease->cache, &op, KCACHE_OP_NOTIFY, lease->key, lease->key_len);
	op.version = lease->token;
	op.eventfd = lease->eventfd;
	return op_run(lease->cache, &op);
}

ssize_t kcache_lease_poll(struct kcache_lease *lease, void **value, int *fd, int *timeout_ms)
{
	eventfd_t wakeups;
	ssize_t ret;

	*value = NULL;
	if (!lease->waiting)
		return -EINVAL;
	if (lease->eventfd >= 0) {
		eventfd_read(lease->eventfd, &wakeups);
	} else if (attach_eventfd(lease)) {
		/* Nothing could wake this caller, so it computes. */
		release(lease, 0);
		lease->wait_ms = 0;
	}
	ret = ask(lease, KCACHE_F_QUEUE, ALLOCATED(value));
	*fd = lease->eventfd;
	*timeout_ms = lease->timeout_ms;
	return ret;
}

int kcache_lease_error(const struct kcache_lease *lease)
{
	return lease->refusal;
}

static void end_lease(struct kcache_lease *lease, uint32_t release_flags)
{
	if (!lease)
		return;
	release(lease, release_flags);
	if (lease->eventfd >= 0)
		close(lease->eventfd);
	free(lease);
}

int kcache_lease_fill(struct kcache_lease *lease, const void *value, size_t value_len,
		      int64_t ttl_ms)
{
	int err = lease->refusal;
	struct kcache_op op;

	if (!err) {
		kcache_prep_set(lease->cache, &op, lease->key, lease->key_len, value, value_len,
				ttl_ms);
		op.flags = KCACHE_F_LEASE | KCACHE_F_DISPOSABLE;
		op.version = lease->token;
		err = op_run(lease->cache, &op);
	}
	if (!err)
		lease->token = 0;
	end_lease(lease, KCACHE_F_ALL);
	return err;
}

void kcache_lease_fail(struct kcache_lease *lease)
{
	end_lease(lease, KCACHE_F_ALL);
}

void kcache_lease_cancel(struct kcache_lease *lease)
{
	end_lease(lease, 0);
}
