// SPDX-License-Identifier: MIT
/*
 * Local copies: when one may be served, and when one is made.
 *
 * A copy is served while its stamp is current, its deadline is ahead, and the
 * Unix second in which it was made lasts. The last rule shows the eviction
 * policy each key that is in use, and it makes deadlines safe from time
 * namespaces. fork() and setns() can move CLOCK_BOOTTIME unannounced but not
 * the wall clock, while settimeofday() moves only the wall clock; so a copy has
 * to satisfy both. The second alone answers for the wall clock unless the
 * deadline is near.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "internal.h"

/* One hit in so many goes to the kernel, for the policies that count. */
#define SAMPLE_ONE_IN	128
/*
 * One miss in so many may displace a copy. Hot keys soon win that lottery and
 * cold ones seldom do, with no table of counts for threads to write.
 */
#define ADMIT_ONE_IN	16

#define NS_PER_MS	1000000ULL
#define NS_PER_SECOND	1000000000ULL
/* The rest of a second, and far more than time() can lag. */
#define NEAR_MS		3000
/* Decades, yet no overflow in nanoseconds. */
#define FAR_MS		(1ULL << 40)

enum verdict {
	SERVE,		/* the copy is good */
	PASS,		/* ask the kernel */
	ADMIT,		/* ask the kernel, and keep its answer */
	RENEW,		/* likewise, in place of a copy that is out of date */
};

int kcache_local_init(struct kcache *cache, size_t budget)
{
	int err = kcache_store_init(&cache->store, budget);
	void *counters;

	if (err)
		return err == -ENOSPC ? 0 : err;
	counters = mmap(NULL, KCACHE_STAMPS_SIZE, PROT_READ, MAP_SHARED, cache->fd, 0);
	/* A full cache has no room for the counters. It serves all the same. */
	if (counters == MAP_FAILED)
		return errno == ENOSPC || errno == EFBIG || errno == ENOMEM ? 0 : -errno;
	cache->counters = counters;
	return 0;
}

void kcache_local_exit(struct kcache *cache)
{
	if (cache->counters)
		munmap((void *)cache->counters, KCACHE_STAMPS_SIZE);
	kcache_store_exit(&cache->store);
}

static always_inline bool one_in(uint32_t odds)
{
	static __thread uint32_t state;

	state = state * 1664525 + 1013904223;
	return state > UINT32_MAX - UINT32_MAX / odds;
}

static always_inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static uint64_t ms_to_ns(uint64_t ms)
{
	return (ms < FAR_MS ? ms : FAR_MS) * NS_PER_MS;
}

/* The wall clock, from the start of @second. It is huge if that lies ahead. */
static uint64_t wall_ns_since(uint32_t second)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return ((uint32_t)now.tv_sec - second) * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static always_inline bool stamp_current(const uint64_t *counters, uint64_t stamp)
{
	uint64_t stripe = KCACHE_STAMP_STRIPE(stamp);
	uint64_t sum = __atomic_load_n(&counters[0], __ATOMIC_ACQUIRE) +
		       __atomic_load_n(&counters[stripe], __ATOMIC_ACQUIRE);

	return KCACHE_STAMP(stripe, sum) == stamp;
}

static never_inline bool before_wall_deadline(const struct validity *validity)
{
	return wall_ns_since(validity->second) < validity->wall_us * 1000ULL;
}

static always_inline bool still_valid(const struct kcache *cache, const struct validity *validity,
				      uint64_t margin_ns)
{
	if (!stamp_current(cache->counters, read_once(validity->stamp)) ||
	    (uint32_t)time(NULL) != validity->second)
		return false;
	if (!validity->deadline_ns)
		return true;
	return clock_ns(CLOCK_BOOTTIME) + margin_ns < validity->deadline_ns &&
	       (likely(!validity->wall_us) || before_wall_deadline(validity));
}

static always_inline enum verdict look_up(const struct kcache *cache, const void *key,
					  size_t key_len, uint64_t margin_ns, struct view *view)
{
	if (unlikely(key_len > KCACHE_KEY_MAX))
		return PASS;
	if (!store_find(&cache->store, key, key_len, view))
		return store_has_room(&cache->store, view) || one_in(ADMIT_ONE_IN) ? ADMIT : PASS;
	view_reference(view);
	if (unlikely(!still_valid(cache, &view->copy->validity, margin_ns)))
		return RENEW;
	return unlikely(one_in(SAMPLE_ONE_IN)) ? PASS : SERVE;
}

static always_inline bool copy_out(const struct view *view, size_t key_len, void *buf)
{
	if (likely(view->value_len))
		memcpy(buf, view->copy->bytes + key_len, view->value_len);
	return view_holds(view);
}

/* Fill in @validity, whose clocks were read before the call. False if no time is left. */
static bool set_deadline(struct validity *validity, uint64_t asked_ns, int64_t ttl_ms)
{
	uint64_t wall_ns, now_ns;

	if (ttl_ms == KCACHE_NO_TTL)
		return true;
	if (ttl_ms <= 0)
		return false;
	validity->deadline_ns = asked_ns + ms_to_ns((uint64_t)ttl_ms);
	if (ttl_ms >= NEAR_MS)
		return true;
	/* In this order a delay between the two makes the deadline earlier. */
	wall_ns = wall_ns_since(validity->second);
	now_ns = clock_ns(CLOCK_BOOTTIME);
	if (now_ns >= validity->deadline_ns || wall_ns > NEAR_MS * NS_PER_MS)
		return false;
	validity->wall_us = (uint32_t)((wall_ns + validity->deadline_ns - now_ns) / 1000);
	return validity->wall_us;
}

/* Run the get @op, into its own buffer or with @value into a new one, and keep a copy. */
static int get_and_keep(struct kcache *cache, struct kcache_op *op, const void *key,
			enum verdict verdict, void **value)
{
	struct validity validity = { .second = (uint32_t)time(NULL) };
	uint64_t asked_ns = clock_ns(CLOCK_BOOTTIME);
	int ret;

	op->flags = KCACHE_F_STAMP;
	ret = value ? kcache_exec_alloc(cache, op, value) : op_run(cache, op);
	if (ret >= 0 && op->reply.stamp && set_deadline(&validity, asked_ns, op->reply.ttl_ms)) {
		validity.stamp = op->reply.stamp;
		kcache_store_put(&cache->store, key, op->key_len,
				 value ? *value : (void *)(uintptr_t)op->buf, (size_t)ret, &validity);
	} else if (verdict == RENEW) {
		kcache_store_put(&cache->store, key, op->key_len, NULL, 0, NULL);
	}
	return ret;
}

/* Out of line, so that a hit does not pay for its stack frame. */
static never_inline ssize_t get_into_and_keep(struct kcache *cache, const void *key, size_t key_len,
					      void *buf, size_t buf_len, enum verdict verdict)
{
	struct kcache_op op;

	op_prep(cache, &op, KCACHE_OP_GET, key, key_len);
	kcache_op_buf(&op, buf, buf_len);
	return get_and_keep(cache, &op, key, verdict, NULL);
}

ssize_t kcache_local_get(struct kcache *cache, const void *key, size_t key_len,
			 void *buf, size_t buf_len)
{
	enum verdict verdict = PASS;
	struct view view;

	/* A key that lies in the buffer would not outlast the value's arrival. */
	if (likely((uintptr_t)key + key_len - 1 - (uintptr_t)buf >= buf_len + key_len - 1))
		verdict = look_up(cache, key, key_len, 0, &view);
	if (unlikely(verdict == ADMIT || verdict == RENEW))
		return get_into_and_keep(cache, key, key_len, buf, buf_len, verdict);
	if (likely(verdict == SERVE && view.value_len <= buf_len && copy_out(&view, key_len, buf)))
		return (ssize_t)view.value_len;
	return kcache_kernel_get(cache, key, key_len, buf, buf_len);
}

ssize_t kcache_local_get_alloc(struct kcache *cache, const void *key, size_t key_len,
			       uint64_t margin_ms, void **value)
{
	struct kcache_op op;
	struct view view;
	enum verdict verdict = look_up(cache, key, key_len, ms_to_ns(margin_ms), &view);
	char *bytes;
	int ret;

	*value = NULL;
	if (verdict == PASS)
		return LOCAL_PASS;
	if (verdict == SERVE) {
		bytes = malloc(view.value_len + 1);
		if (!bytes || !copy_out(&view, key_len, bytes)) {
			free(bytes);
			return LOCAL_PASS;
		}
		bytes[view.value_len] = '\0';
		*value = bytes;
		return (ssize_t)view.value_len;
	}

	op_prep(cache, &op, KCACHE_OP_GET, key, key_len);
	ret = get_and_keep(cache, &op, key, verdict, value);
	if (ret < 0 || !margin_ms || op.reply.ttl_ms == KCACHE_NO_TTL ||
	    (uint64_t)op.reply.ttl_ms > margin_ms)
		return ret;
	free(*value);
	*value = NULL;
	return LOCAL_PASS;
}
