/* SPDX-License-Identifier: MIT */
/*
 * libkcache: the cache that the processes of one host share without a daemon.
 *
 * Calls return a negative errno on failure; <linux/kcache.h> lists the causes.
 * A handle may be used by many threads at once, and on both sides of a fork.
 * One that reads often maps the cache, and then reads without system calls. A bad
 * pointer crashes such a read, as it would memcpy(), rather than give -EFAULT.
 */
#ifndef KCACHE_H
#define KCACHE_H

#include <errno.h>
#include <linux/kcache.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

struct kcache;

/* Handles */

/* Ask for no more than reading. Without it, a node that allows only that gives only that. */
#define KCACHE_OPEN_READ_ONLY	(1U << 0)
/* Make kcache_read_events() return -EAGAIN rather than wait. */
#define KCACHE_OPEN_NONBLOCK	(1U << 1)
/* Make every read a system call, and never map the cache. */
#define KCACHE_OPEN_NO_MAPPING	(1U << 2)

struct kcache_options {
	size_t size;		/* sizeof(struct kcache_options) */
	unsigned int flags;	/* KCACHE_OPEN_* */
	unsigned int db;
	size_t local_bytes;	/* the most for the mapping's page tables; 0 is 8 MiB */
};

#define KCACHE_OPTIONS(...) \
	(&(struct kcache_options){ .size = sizeof(struct kcache_options), __VA_ARGS__ })

/* @name is a cache's name, a node's path (it has a '/'), or NULL for "default". */
int kcache_open(const char *name, const struct kcache_options *options, struct kcache **cache);
void kcache_close(struct kcache *cache);
/* For poll() and fstat(). Do not close or duplicate it: that ends this process's leases. */
int kcache_fd(const struct kcache *cache);
unsigned int kcache_db(const struct kcache *cache) __attribute__((pure));
int kcache_info(struct kcache *cache, struct kcache_info *info);
/* -EOPNOTSUPP if the loaded module lacks something that this library uses, as after an upgrade. */
int kcache_check_module(struct kcache *cache);
/* What a negative result of an operation means in kcache. */
const char *kcache_strerror(int err);
/* The same for kcache_open(), where -ENOENT is a missing cache. */
const char *kcache_open_strerror(int err);
/* This one names the cause and the cure if memory is wanting or the module is too old. */
const char *kcache_explain(struct kcache *cache, int err);

/* Whether a result is a miss or an unmet condition: "The answer is no" in <linux/kcache.h>. */
static inline int kcache_means_no(int result)
{
	return result == -ENOENT || result == -EEXIST || result == -ECANCELED ||
	       result == -EALREADY || result == -EDQUOT || result == -ENOLCK || result == -ETIMEDOUT;
}

/* The common operations */

/* The bytes copied; -ENOENT for a miss; -ENOBUFS if the value is longer than @buf_len. */
ssize_t kcache_get(struct kcache *cache, const void *key, size_t key_len,
		   void *buf, size_t buf_len);
/* The same, with *@value from malloc() and followed by a zero byte. */
ssize_t kcache_get_alloc(struct kcache *cache, const void *key, size_t key_len, void **value);
ssize_t kcache_get_range(struct kcache *cache, const void *key, size_t key_len,
			 int64_t offset, void *buf, size_t buf_len);
ssize_t kcache_size(struct kcache *cache, const void *key, size_t key_len);
int kcache_set(struct kcache *cache, const void *key, size_t key_len,
	       const void *value, size_t value_len, int64_t ttl_ms);
/* Set the key only if it is missing; else -EEXIST. */
int kcache_add(struct kcache *cache, const void *key, size_t key_len,
	       const void *value, size_t value_len, int64_t ttl_ms);
/* As kcache_get(), and give the key this TTL, or with KCACHE_NO_TTL none. */
ssize_t kcache_getex(struct kcache *cache, const void *key, size_t key_len,
		     void *buf, size_t buf_len, int64_t ttl_ms);
/* These five return 0, or -ENOENT if there is no such key. */
int kcache_del(struct kcache *cache, const void *key, size_t key_len);
int kcache_unlink(struct kcache *cache, const void *key, size_t key_len);
int kcache_expire(struct kcache *cache, const void *key, size_t key_len, int64_t ttl_ms);
int kcache_ttl(struct kcache *cache, const void *key, size_t key_len, int64_t *ttl_ms);
int kcache_rename(struct kcache *cache, const void *key, size_t key_len,
		  const void *new_key, size_t new_key_len);
/* Also -EALREADY if the key has no TTL. */
int kcache_persist(struct kcache *cache, const void *key, size_t key_len);
/* 1 or 0. */
int kcache_exists(struct kcache *cache, const void *key, size_t key_len);
/* For these two @ttl_ms applies only if the key is created. Append returns the new length. */
int kcache_incr(struct kcache *cache, const void *key, size_t key_len,
		int64_t by, int64_t ttl_ms, int64_t *sum);
ssize_t kcache_append(struct kcache *cache, const void *key, size_t key_len,
		      const void *value, size_t value_len, int64_t ttl_ms);
/*
 * As kcache_incr(), but -EDQUOT if the sum would lie outside @min to @max. *@sum is then the
 * unchanged value. *@retry_ms is the key's TTL, or KCACHE_NO_TTL. Either may be NULL.
 */
int kcache_incr_bounded(struct kcache *cache, const void *key, size_t key_len, int64_t by,
			int64_t min, int64_t max, int64_t ttl_ms, int64_t *sum, int64_t *retry_ms);
/* How many keys went. */
int64_t kcache_del_prefix(struct kcache *cache, const void *prefix, size_t prefix_len);
ssize_t kcache_random_key(struct kcache *cache, void *buf, size_t buf_len);
/* @flags are KCACHE_F_ALL and KCACHE_F_ASYNC. */
int kcache_flush(struct kcache *cache, uint32_t flags);
/* Exchange the keys of the handle's database with those of @other_db. */
int kcache_swap(struct kcache *cache, unsigned int other_db);
/* Tell which databases have been swapped or flushed between two calls. */
int kcache_identities(struct kcache *cache, struct kcache_identities *identities);

/* A non-zero return ends the walk and becomes its result. */
typedef int kcache_key_fn(const void *key, size_t key_len, void *arg);

/* Visit every key of the handle's database that starts with @prefix, some perhaps twice. */
int kcache_scan(struct kcache *cache, const void *prefix, size_t prefix_len,
		kcache_key_fn *visit, void *arg);
/* Visit the keys in the @len bytes that one KCACHE_OP_SCAN returned. */
int kcache_scan_page(const void *page, size_t len, kcache_key_fn *visit, void *arg);

/*
 * Any operation, with any option: prepare a struct kcache_op, set its flags and
 * other fields as <linux/kcache.h> describes, and execute it or submit many.
 */

/* A length past 32 bits must stay too long rather than wrap. */
static inline uint32_t kcache_clamp_len(size_t len)
{
	return len > INT32_MAX ? INT32_MAX : (uint32_t)len;
}

/* Keys are short: two overlapping moves cost a third of a call to memcpy(). */
static inline void kcache_op_key(struct kcache_op *op, const void *key, size_t key_len)
{
	const char *bytes = (const char *)key;

	/* GCC would warn of the branches that a short array never takes. */
	__asm__("" : "+r"(bytes));
	op->key_len = (uint32_t)key_len;
	if (key_len - 16 <= 16) {
		memcpy(op->key, bytes, 16);
		memcpy(op->key + key_len - 16, bytes + key_len - 16, 16);
	} else if (key_len - 8 <= 8) {
		memcpy(op->key, bytes, 8);
		memcpy(op->key + key_len - 8, bytes + key_len - 8, 8);
	} else if (key_len > KCACHE_KEY_INLINE) {
		op->key_len = kcache_clamp_len(key_len);
		op->key_addr = (uintptr_t)key;
	} else if (key_len) {
		memcpy(op->key, bytes, key_len);
	}
}

/* A key longer than KCACHE_KEY_INLINE is not copied: keep it until the operation has run. */
static inline void kcache_prep_db(unsigned int db, struct kcache_op *op,
				  enum kcache_opcode opcode, const void *key, size_t key_len)
{
	const size_t key_end = offsetof(struct kcache_op, key) + KCACHE_KEY_INLINE;

	memset(op, 0, offsetof(struct kcache_op, reply));
	/* Whatever a later <linux/kcache.h> has added. */
	memset((char *)op + key_end, 0, sizeof(*op) - key_end);
	op->opcode = (uint8_t)opcode;
	op->db = db > UINT8_MAX ? UINT8_MAX : (uint8_t)db;
	kcache_op_key(op, key, key_len);
}

static inline void kcache_prep(const struct kcache *cache, struct kcache_op *op,
			       enum kcache_opcode opcode, const void *key, size_t key_len)
{
	kcache_prep_db(kcache_db(cache), op, opcode, key, key_len);
}

static inline void kcache_op_value(struct kcache_op *op, const void *value, size_t value_len)
{
	op->value = (uintptr_t)value;
	op->value_len = kcache_clamp_len(value_len);
}

static inline void kcache_op_buf(struct kcache_op *op, void *buf, size_t buf_len)
{
	op->buf = (uintptr_t)buf;
	op->buf_len = kcache_clamp_len(buf_len);
}

static inline void kcache_prep_get(const struct kcache *cache, struct kcache_op *op,
				   const void *key, size_t key_len, void *buf, size_t buf_len)
{
	kcache_prep(cache, op, KCACHE_OP_GET, key, key_len);
	kcache_op_buf(op, buf, buf_len);
}

static inline void kcache_prep_set(const struct kcache *cache, struct kcache_op *op,
				   const void *key, size_t key_len,
				   const void *value, size_t value_len, int64_t ttl_ms)
{
	kcache_prep(cache, op, KCACHE_OP_SET, key, key_len);
	kcache_op_value(op, value, value_len);
	op->ttl_ms = ttl_ms;
}

/*
 * The four calls below pass on the size that struct kcache_op had when the
 * program was compiled, so that it runs with any later library and module.
 */
int kcache_exec_sized(struct kcache *cache, struct kcache_op *op, size_t op_size);
int kcache_exec_alloc_sized(struct kcache *cache, struct kcache_op *op, size_t op_size,
			    void **value);
int kcache_submit_sized(struct kcache *cache, struct kcache_op *ops, size_t op_size, size_t count);
int kcache_commit_sized(struct kcache *cache, const struct kcache_op *ops, size_t op_size,
			size_t count);
int kcache_snapshot_sized(struct kcache *cache, struct kcache_op *ops, size_t op_size, size_t count);

/* Returns op->reply.result. */
static inline int kcache_exec(struct kcache *cache, struct kcache_op *op)
{
	return kcache_exec_sized(cache, op, sizeof(*op));
}

/*
 * The same for an operation that returns bytes, with a buffer that grows to fit.
 * If op->reply.size >= 0 and no error kept the bytes from being copied, *@value
 * is from malloc() and has a zero byte after them; else it is NULL. A range ends
 * after op->buf_len bytes, or with the value if that is 0.
 */
static inline int kcache_exec_alloc(struct kcache *cache, struct kcache_op *op, void **value)
{
	return kcache_exec_alloc_sized(cache, op, sizeof(*op), value);
}

/*
 * Run any number of operations in order, going on after signals. Returns 0 once
 * each has its reply, whatever that says.
 */
static inline int kcache_submit(struct kcache *cache, struct kcache_op *ops, size_t count)
{
	return kcache_submit_sized(cache, ops, sizeof(*ops), count);
}

/*
 * Run any number of operations as a transaction: see <linux/kcache.h>. Returns 0 if all
 * have taken effect. Otherwise none has, and -ECANCELED means that a version has changed.
 */
static inline int kcache_commit(struct kcache *cache, const struct kcache_op *ops, size_t count)
{
	return kcache_commit_sized(cache, ops, sizeof(*ops), count);
}

/*
 * Run gets and stats of different keys as kcache_submit() does. Returns 0 if their replies
 * all held at one moment, and -ECANCELED if a key changed meanwhile.
 */
static inline int kcache_snapshot(struct kcache *cache, struct kcache_op *ops, size_t count)
{
	return kcache_snapshot_sized(cache, ops, sizeof(*ops), count);
}

/* Compute once, however many processes miss together */

/* Put a value from malloc() in *@value and return its length, or return a negative errno. */
typedef ssize_t kcache_compute_fn(const void *key, size_t key_len, void **value, void *arg);

struct kcache_fetch_options {
	size_t size;		/* sizeof(struct kcache_fetch_options) */
	uint64_t hold_ms;	/* before a waiter starts to compute too; 0 is 30 s */
	uint64_t wait_ms;	/* before a waiter computes for itself; 0 is 2 minutes */
	uint64_t refresh_ms;	/* the last part of a key's life, in which one caller recomputes */
};

#define KCACHE_FETCH_OPTIONS(...) \
	(&(struct kcache_fetch_options){ .size = sizeof(struct kcache_fetch_options), __VA_ARGS__ })

/*
 * Get the key's value, or compute and store it, or wait for the process that
 * does. Returns its length, with *@value from malloc(); or @compute's error;
 * or -EINTR from the wait. Whatever the cache cannot do, the caller still gets
 * a value. @options may be NULL.
 */
ssize_t kcache_fetch(struct kcache *cache, const void *key, size_t key_len, int64_t ttl_ms,
		     kcache_compute_fn *compute, void *arg,
		     const struct kcache_fetch_options *options, void **value);

/* The same in steps, for event loops and for bindings. A lease serves one thread at a time. */

struct kcache_lease;

/*
 * Never waits. It returns
 *
 *	a length	and *@value from malloc(). If *@lease is set too, refresh the value.
 *	-ENOENT		Compute the value.
 *	-EINPROGRESS	Another caller does: wait, or poll.
 *
 * or an error, with no lease. A lease is freed by one of the three calls that end it.
 */
ssize_t kcache_lease_begin(struct kcache *cache, const void *key, size_t key_len,
			   const struct kcache_fetch_options *options, void **value,
			   struct kcache_lease **lease);
/*
 * The same with the value in the caller's own memory, of *@buf_len bytes, and no zero byte
 * after it. After -ENOBUFS there is no lease, and *@buf_len is the value's length.
 */
ssize_t kcache_lease_begin_into(struct kcache *cache, const void *key, size_t key_len,
				const struct kcache_fetch_options *options, void *buf,
				size_t *buf_len, struct kcache_lease **lease);
/* A length and *@value; -ENOENT, to compute; or -EINTR, after which the wait may go on. */
ssize_t kcache_lease_wait(struct kcache_lease *lease, void **value);
/* The same, or -EINPROGRESS: call again when *@fd is readable, or after *@timeout_ms. */
ssize_t kcache_lease_poll(struct kcache_lease *lease, void **value, int *fd, int *timeout_ms);
/* 0, or why the cache has granted no lease, so that a fill would store nothing. */
int kcache_lease_error(const struct kcache_lease *lease);
/* End it by storing a disposable value. Returns 0, or why that was not stored. */
int kcache_lease_fill(struct kcache_lease *lease, const void *value, size_t value_len,
		      int64_t ttl_ms);
/* End it because the computation failed: all who wait go ahead. */
void kcache_lease_fail(struct kcache_lease *lease);
/* End it for any other reason: one who waits takes over. */
void kcache_lease_cancel(struct kcache_lease *lease);

/* Locks that die with their holder. As with flock(), a forked child holds them too. */

struct kcache_lock;

/* For a wait, or a hold, without a time-out. */
#define KCACHE_FOREVER	KCACHE_NO_TTL

/* C++ would warn that the function hides the structure's constructor. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
/* Returns 0, -ETIMEDOUT after @wait_ms, -EDEADLK for the caller's own lock, or -EINTR. */
int kcache_lock(struct kcache *cache, const void *name, size_t name_len, int64_t wait_ms,
		int64_t hold_ms, struct kcache_lock **lock);
#pragma GCC diagnostic pop
/* Releases and frees @lock, taken or not. Returns 0, or -ENOLCK if it was not held. */
int kcache_unlock(struct kcache_lock *lock);
/* The grant's fencing token, which is greater than all before it. */
uint64_t kcache_lock_token(const struct kcache_lock *lock);
/* The milliseconds left, INT64_MAX without a time-out, or -ENOLCK. */
int64_t kcache_lock_held(struct kcache_lock *lock);
/* Count the time-out anew from now. */
int kcache_lock_renew(struct kcache_lock *lock, int64_t hold_ms);
/* The two halves of kcache_lock(). */
int kcache_lock_open(struct kcache *cache, const void *name, size_t name_len,
		     struct kcache_lock **lock);
int kcache_lock_take(struct kcache_lock *lock, int64_t wait_ms, int64_t hold_ms);
/* Take it in an event loop: 0, or -EINPROGRESS until kcache_lock_fd() is readable. */
int kcache_lock_poll(struct kcache_lock *lock, int64_t hold_ms);
int kcache_lock_fd(const struct kcache_lock *lock);

/* The feed of changes */

/* Returns the ring's size. See struct kcache_subscription. */
int kcache_subscribe(struct kcache *cache, const void *prefix, size_t prefix_len,
		     uint32_t causes, uint32_t databases, size_t ring_size);

typedef int kcache_event_fn(const struct kcache_event *event, void *arg);

/* Wait for events and visit those of one read. Returns 0, or what stopped @visit. */
int kcache_read_events(struct kcache *cache, kcache_event_fn *visit, void *arg);

/* The sampled stream of accesses: see struct kcache_sampling. Returns the bytes of samples. */
int kcache_sample(struct kcache *cache, struct kcache_sampling *sampling);
/* Who holds or awaits each lock and lease. Returns how many of @claims are filled in. */
int kcache_list_claims(struct kcache *cache, struct kcache_claim_info *claims, size_t count);

/* Figures and settings. In a setting's name '-' and '_' are the same, as are the cases. */

/* Text that ends in a zero byte; KCACHE_REPORT_MAX is room enough. Returns its length. */
ssize_t kcache_report(struct kcache *cache, enum kcache_report_kind kind,
		      char *buf, size_t buf_len);
/*
 * Cut the next line off a report's text at *@lines, in place, into its first word and the
 * rest. Returns 1, or 0 after the last line.
 */
int kcache_report_next(char **lines, char **name, char **value);
/* One counter, less any fraction; -ENOENT for an unknown name. */
int kcache_stat(struct kcache *cache, const char *name, uint64_t *value);
/* Dead keys count until they are reclaimed. Either result may be NULL. */
int kcache_count(struct kcache *cache, unsigned int db, uint64_t *keys, uint64_t *expires);
ssize_t kcache_config_get(struct kcache *cache, const char *name, char *buf, size_t buf_len);
/* Whether kcache_config_set() would take this: 0, -ENOENT, -EINVAL or -ERANGE. */
int kcache_config_check(struct kcache *cache, const char *name, const char *value);
/* Goes through sysfs, so it is for root; -ENXIO if sysfs is not mounted. */
int kcache_config_set(struct kcache *cache, const char *name, const char *value);

/* Replicas: see struct kcache_follow. */

int kcache_follow(struct kcache *cache, uint32_t flags, int64_t fresh_ms);
int kcache_promote(struct kcache *cache);

/* Named caches. Creating and destroying need CAP_SYS_ADMIN. -ENXIO: the module is not loaded. */

struct kcache_create_options {
	size_t size;		/* sizeof(struct kcache_create_options) */
	const char *maxmemory;	/* NULL for the default */
	const char *policy;	/* likewise */
	uid_t uid;
	gid_t gid;
	mode_t mode;		/* 0 is 0600 */
};

#define KCACHE_CREATE_OPTIONS(...) \
	(&(struct kcache_create_options){ .size = sizeof(struct kcache_create_options), __VA_ARGS__ })

int kcache_create(const char *name, const struct kcache_create_options *options);
int kcache_destroy(const char *name);

typedef int kcache_name_fn(const char *name, void *arg);

/* Visit the name of each cache, in alphabetical order. */
int kcache_list(kcache_name_fn *visit, void *arg);

#ifdef __cplusplus
}
#endif

#endif /* KCACHE_H */
