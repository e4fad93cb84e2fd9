/* SPDX-License-Identifier: MIT */
/* What the library's files share. */
#ifndef KCACHE_INTERNAL_H
#define KCACHE_INTERNAL_H

#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "kcache.h"
#include "view.h"

/* Values up to this length are first read onto the stack. */
#define STACK_VALUE_MAX		4096

enum mapping_state { MAPPING_UNTRIED, MAPPING_UNDER_WAY, MAPPING_MADE, MAPPING_REFUSED };

/**
 * struct mapping - A handle's mapping of its cache
 * @state: An &enum mapping_state.
 * @page_table_bytes: The most that the mapping's page tables may take.
 * @table: The table area, or NULL.
 * @table_len: The length of @table.
 * @tally: The tally area, or NULL.
 * @tally_len: The length of @tally.
 * @view: The view of both, in a page that fork() wipes; or NULL.
 * @unmapped: The handle's view until then, which is never ready.
 */
struct mapping {
	int state;
	size_t page_table_bytes;
	char *table;
	size_t table_len;
	char *tally;
	size_t tally_len;
	struct view *view;
	struct view unmapped;
};

/* Where the packed gets of a batch have ended so far. */
struct pack {
	uint64_t buf;
	uint32_t used;
};

struct kcache {
	struct view *view;
	int fd;
	uint8_t db;
	bool read_only;
	struct mapping mapping;
};

#pragma GCC visibility push(hidden)

/* Like the kernel's copy_struct_from_user(), for options that start with their size. */
int kcache_copy_options(void *known, size_t known_size, const void *options);
/* -ENAMETOOLONG unless @text and its zero byte fit. NULL counts as empty. */
int kcache_copy_text(char *field, size_t field_size, const char *text);
/* A copy from malloc(), followed by a zero byte. */
void *kcache_dup_value(const void *bytes, size_t len);

void kcache_mapping_init(struct kcache *cache, bool wanted, size_t page_table_bytes);
void kcache_mapping_exit(struct kcache *cache);
const struct view *kcache_view_warm_up(struct kcache *cache, size_t reads);

/* Run a get or a stat, and return its result. @hints is READ_NO_TTL or 0. */
int kcache_run_read(struct kcache *cache, struct kcache_op *op, uint32_t hints);
/* Run the first of @ops, as far as the mapping can answer them. Returns how many that is. */
size_t kcache_run_mapped_reads(struct kcache *cache, struct kcache_op *ops, size_t count,
			       struct pack *pack);
/* The same for reads alone, none of them packed. *@confirmed tells whether all held at one moment. */
size_t kcache_run_mapped_snapshot(struct kcache *cache, struct kcache_op *ops, size_t count,
				  bool *confirmed);
/* As kcache_get(), but -ENOENT unless the mapping has the key with over @refresh_ms left. */
ssize_t kcache_get_mapped_hit(struct kcache *cache, const void *key, size_t key_len,
			      uint64_t refresh_ms, void *buf, size_t buf_len);

#pragma GCC visibility pop

static inline bool is_read(const struct kcache_op *op)
{
	return op->opcode == KCACHE_OP_GET || op->opcode == KCACHE_OP_STAT;
}

static inline bool is_packed(const struct kcache_op *op)
{
	return op->opcode == KCACHE_OP_GET && op->flags & KCACHE_F_PACKED;
}

/* Tell a read with @flags that its value lies @skip bytes into its buffer. */
static always_inline void reply_skip(struct kcache_reply *reply, uint32_t flags, uint32_t skip,
				     uint32_t marks)
{
	if (flags & KCACHE_F_MARKS) {
		reply->offset = skip;
		reply->marks = marks;
	} else {
		reply->number = skip;
	}
}

static inline struct kcache_op *op_at(const struct kcache_batch *batch, size_t index)
{
	return (struct kcache_op *)(uintptr_t)(batch->ops + (uint64_t)index * batch->op_size);
}

/* ioctl() that returns a negative errno. libc's wrapper would add a third to a get's user time. */
static inline int device_call(int fd, unsigned long request, void *arg)
{
#if defined(__x86_64__) && defined(__LP64__) && !defined(__clang_analyzer__)
	long ret;

	__asm__ volatile("syscall"
			 : "=a"(ret)
			 : "0"((long)SYS_ioctl), "D"(fd), "S"(request), "d"(arg)
			 : "rcx", "r11", "memory");
	return (int)ret;
#else
	int ret = ioctl(fd, request, arg);

	return ret < 0 ? -errno : ret;
#endif
}

static inline void op_prep(const struct kcache *cache, struct kcache_op *op,
			   enum kcache_opcode opcode, const void *key, size_t key_len)
{
	kcache_prep_db(cache->db, op, opcode, key, key_len);
}

static inline int op_run(const struct kcache *cache, struct kcache_op *op)
{
	return device_call(cache->fd, KCACHE_IOC_OP, op);
}

/* The first published struct kcache_op ends with its key. */
#define OP_SIZE_MIN	(offsetof(struct kcache_op, key) + KCACHE_KEY_INLINE)

static inline bool op_size_valid(size_t op_size)
{
	return op_size >= OP_SIZE_MIN && op_size <= _IOC_SIZEMASK;
}

#endif /* KCACHE_INTERNAL_H */
