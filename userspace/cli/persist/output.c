// SPDX-License-Identifier: MIT
#include <errno.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "lineup.h"
#include "output.h"
#include "util/progress.h"
#include "util/crc32c.h"
#include "util/escape.h"
#include "util/operands.h"
#include "util/random.h"
#include "util/write.h"

#define BLOCK_BYTES	(64 << 10)
/* A value this long goes to the file without a copy. */
#define DIRECT_LEN	(32 << 10)
/* Remembering shorter values would take more than a twentieth of their size. */
#define LARGE_LEN	1024
#define RECORD_OVERHEAD	64

/* What the file says of a key, so that a change can be told by comparison and without a race. */
struct large_value {
	uint64_t hash, version;
	int64_t deadline;
	uint32_t len;		/* 0 if the file has no large value for the key */
	bool disposable;
	bool had_deadline;	/* at any time since it was last written whole */
};

static int write_bytes(struct output *output, const void *bytes, size_t len)
{
	int err = write_fully(output->fd, bytes, len);

	if (err)
		return progress_fail("cannot write %s: %s", quoted(output->path), strerror(-err));
	output->written += len;
	return EXIT_DONE;
}

static int write_buffer(struct output *output)
{
	size_t len = output->buffer.len;

	if (output->buffer.failed)
		return progress_fail("out of memory");
	output->buffer.len = 0;
	return write_bytes(output, output->buffer.data, len);
}

static void open_block(struct output *output)
{
	output->in_block = true;
	output->frame_at = output->buffer.len;
	if (resp_buf_reserve(&output->buffer, FRAME_BYTES))
		output->buffer.len += FRAME_BYTES;
}

/* The open block consists of the buffered records, then @value, then @rest. */
static void seal_block(struct output *output, struct resp_str value, struct resp_str rest)
{
	size_t first = output->frame_at + FRAME_BYTES, len = output->buffer.len - first;
	struct frame frame = { .file_id = output->header.file_id, .number = output->blocks++,
			       .len = len + value.len + rest.len };

	output->in_block = false;
	if (output->buffer.failed)
		return;
	frame.crc = crc32c(frame.number, output->buffer.data + first, len);
	if (value.len)
		frame.crc = crc32c(crc32c(frame.crc, value.ptr, value.len), rest.ptr, rest.len);
	frame_format(output->buffer.data + output->frame_at, &frame);
}

int output_flush(struct output *output)
{
	if (output->fd < 0)
		return EXIT_DONE;
	if (output->in_block)
		seal_block(output, (struct resp_str){}, (struct resp_str){});
	if (write_buffer(output))
		return EXIT_ERROR;
	output->whole_size = output->written;
	output->whole_blocks = output->blocks;
	return EXIT_DONE;
}

int output_end(struct output *output)
{
	if (output_flush(output))
		return EXIT_ERROR;
	open_block(output);
	return output_flush(output);
}

void output_roll_back(struct output *output)
{
	char end_mark[FRAME_BYTES];

	frame_format(end_mark, &(struct frame){ .file_id = output->header.file_id,
						.number = output->whole_blocks,
						.crc = output->whole_blocks });
	/* If these fail too, the next reader reports a bad tail and comes back up to it. */
	if (!ftruncate(output->fd, output->whole_size) &&
	    lseek(output->fd, output->whole_size, SEEK_SET) >= 0)
		write_fully(output->fd, end_mark, sizeof(end_mark));
}

static void begin_record(struct output *output, unsigned int db)
{
	if (!output->in_block)
		open_block(output);
	if (output->selected == db + 1)
		return;
	output->selected = db + 1;
	resp_put_literal(&output->buffer, "*2\r\n$6\r\nSELECT\r\n");
	resp_put_decimal(&output->buffer, db);
}

/* @start is the record up to its key. */
static inline void put_command(struct output *output, const struct kcache_op *op, const char *start)
{
	struct resp_str key = op_key(op);

	begin_record(output, op->db);
	resp_put_raw(&output->buffer, start, strlen(start));
	resp_put_bulk(&output->buffer, key.ptr, key.len);
}

static void put_pxat(struct resp_buf *buffer, int64_t deadline)
{
	if (deadline == KCACHE_NO_TTL)
		return;
	resp_put_literal(buffer, "$4\r\nPXAT\r\n");
	resp_put_decimal(buffer, deadline);
}

static int put_value_directly(struct output *output, struct resp_str value, int64_t deadline)
{
	struct resp_buf rest = {};
	int status;

	resp_put_header(&output->buffer, RESP_BULK, value.len);
	resp_put_literal(&rest, "\r\n");
	put_pxat(&rest, deadline);
	output->buffer.failed |= rest.failed;
	seal_block(output, value, (struct resp_str){ rest.data, rest.len });
	status = write_buffer(output) ?: write_bytes(output, value.ptr, value.len);
	resp_put_raw(&output->buffer, rest.data, rest.len);
	resp_buf_free(&rest);
	return status;
}

/* The rest of a record after its key. */
static inline int put_value(struct output *output, struct resp_str value, int64_t deadline)
{
	if (value.len >= DIRECT_LEN)
		return put_value_directly(output, value, deadline);
	resp_put_bulk(&output->buffer, value.ptr, value.len);
	put_pxat(&output->buffer, deadline);
	return EXIT_DONE;
}

static struct resp_str found_value(const struct kcache_op *op)
{
	return (struct resp_str){ (const char *)(uintptr_t)op->buf, op->reply.result };
}

static bool is_disposable(const struct kcache_op *op)
{
	return op->flags & KCACHE_F_MARKS && op->reply.marks & KCACHE_MARK_DISPOSABLE;
}

/* Redis takes a command in any letter case, so lower case is free to carry the mark. */
static inline int put_whole(struct output *output, const struct kcache_op *op)
{
	if (op->reply.result < 0) {
		put_command(output, op, "*2\r\n$3\r\nDEL\r\n");
		return EXIT_DONE;
	}
	if (op->reply.ttl_ms == KCACHE_NO_TTL)
		put_command(output, op, is_disposable(op) ? "*3\r\n$3\r\nset\r\n" : "*3\r\n$3\r\nSET\r\n");
	else
		put_command(output, op, is_disposable(op) ? "*5\r\n$3\r\nset\r\n" : "*5\r\n$3\r\nSET\r\n");
	return put_value(output, found_value(op), op->reply.ttl_ms);
}

static void put_deadline(struct output *output, const struct kcache_op *op, int64_t deadline)
{
	if (deadline == KCACHE_NO_TTL) {
		put_command(output, op, "*2\r\n$7\r\nPERSIST\r\n");
		return;
	}
	put_command(output, op, "*3\r\n$9\r\nPEXPIREAT\r\n");
	resp_put_decimal(&output->buffer, deadline);
}

/*
 * A live Redis that is sent the file may have let the key expire, and then makes a fragment
 * of @added. That is deleted for its lack of a deadline, so the real key is lent one if it
 * has none. @added is copied, so that one block holds the loan and its end.
 */
static void put_guarded_append(struct output *output, const struct kcache_op *op,
			       struct resp_str added, const struct large_value *old)
{
	if (old->deadline == KCACHE_NO_TTL)
		put_deadline(output, op, KCACHE_TTL_MAX);
	put_command(output, op, "*3\r\n$6\r\nAPPEND\r\n");
	resp_put_bulk(&output->buffer, added.ptr, added.len);
	put_command(output, op, "*4\r\n$9\r\nPEXPIREAT\r\n");
	resp_put_literal(&output->buffer, "$1\r\n1\r\n$2\r\nNX\r\n");
	put_deadline(output, op, op->reply.ttl_ms);
}

static int put_difference(struct output *output, const struct kcache_op *op,
			  const struct large_value *old)
{
	struct resp_str value = found_value(op), added = { value.ptr + old->len, value.len - old->len };

	if (added.len && old->had_deadline) {
		put_guarded_append(output, op, added, old);
		return EXIT_DONE;
	}
	if (added.len) {
		put_command(output, op, "*3\r\n$6\r\nAPPEND\r\n");
		if (put_value(output, added, KCACHE_NO_TTL))
			return EXIT_ERROR;
	}
	if (op->reply.ttl_ms != old->deadline)
		put_deadline(output, op, op->reply.ttl_ms);
	return EXIT_DONE;
}

static bool difference_suffices(const struct output *output, const struct kcache_op *op, bool set,
				const struct large_value *old)
{
	struct resp_str value = found_value(op);

	if (!old->len || op->reply.result < (int)old->len || is_disposable(op) != old->disposable)
		return false;
	/* The key may have been read, and so recorded, before the news of its change came. */
	if (value.len == old->len && set && op->reply.version != old->version)
		return false;
	return XXH3_64bits_withSeed(value.ptr, old->len, output->header.file_id) == old->hash;
}

/* NULL if the key has never been large and is not now, or if memory is short. */
static struct large_value *find_large(struct output *output, const struct kcache_op *op)
{
	struct resp_str key = op_key(op);
	uint64_t hash = XXH3_64bits_withSeed(key.ptr, key.len, output->header.file_id);
	struct keymap *large = &output->large[op->db];
	ssize_t number;

	large->value_size = sizeof(struct large_value);
	key = (struct resp_str){ (const char *)&hash, sizeof(hash) };
	if (op->reply.result < LARGE_LEN)
		number = keymap_find(large, key);
	else
		number = keymap_add(large, key);
	/* An entry that could not be looked up must not outlive its value. */
	if (number == -ENOMEM)
		keymap_clear(large);
	return number < 0 ? NULL : keymap_value(large, number);
}

static bool fits(const struct output *output, const struct kcache_op *op, size_t known_len,
		 uint64_t limit)
{
	size_t value_len = op->reply.result < 0 ? 0 : op->reply.result - known_len;

	return output_size(output) + RECORD_OVERHEAD + op->key_len + value_len <= limit;
}

static int put_large(struct output *output, const struct kcache_op *op, bool set, uint64_t limit,
		     struct large_value *large)
{
	bool partly = difference_suffices(output, op, set, large);
	struct resp_str value = found_value(op);

	if (!fits(output, op, partly ? large->len : 0, limit))
		return EXIT_NO;
	if (partly ? put_difference(output, op, large) : put_whole(output, op))
		return EXIT_ERROR;
	if (op->reply.result < LARGE_LEN) {
		large->len = 0;
		return EXIT_DONE;
	}
	if (!partly || value.len > large->len)
		large->hash = XXH3_64bits_withSeed(value.ptr, value.len, output->header.file_id);
	large->len = value.len;
	large->version = op->reply.version;
	large->deadline = op->reply.ttl_ms;
	large->disposable = is_disposable(op);
	large->had_deadline = (partly && large->had_deadline) || large->deadline != KCACHE_NO_TTL;
	return EXIT_DONE;
}

int output_put_key(struct output *output, const struct kcache_op *op, bool set, uint64_t limit)
{
	struct large_value *large = NULL;
	int status;

	if (output->fd < 0)
		return EXIT_DONE;
	if (output->header.kind == FILE_JOURNAL &&
	    (output->large[op->db].count || op->reply.result >= LARGE_LEN))
		large = find_large(output, op);
	if (large)
		status = put_large(output, op, set, limit, large);
	else
		status = fits(output, op, 0, limit) ? put_whole(output, op) : EXIT_NO;
	if (!status && output->buffer.len >= BLOCK_BYTES)
		return output_flush(output);
	return status;
}

void output_put_flushdb(struct output *output, unsigned int db)
{
	if (output->fd < 0)
		return;
	begin_record(output, db);
	resp_put_literal(&output->buffer, "*1\r\n$7\r\nFLUSHDB\r\n");
	keymap_clear(&output->large[db]);
}

void output_put_swapdb(struct output *output, unsigned int a, unsigned int b)
{
	if (output->fd < 0)
		return;
	begin_record(output, a);
	resp_put_literal(&output->buffer, "*3\r\n$6\r\nSWAPDB\r\n");
	resp_put_decimal(&output->buffer, a);
	resp_put_decimal(&output->buffer, b);
	SWAP(output->large[a], output->large[b]);
}

void output_open(struct output *output, const char *path, int fd, enum file_kind kind,
		 uint64_t run_id)
{
	char header[HEADER_MAX];

	*output = (struct output){
		.path = path, .fd = fd,
		.header = { .kind = kind, .file_id = run_id, .run_id = run_id },
	};
	/* Only a journal is appended to. Two dumps of the same keys stay the same bytes. */
	if (kind == FILE_JOURNAL)
		output->header.file_id = random_number();
	resp_put_raw(&output->buffer, header, header_format(header, &output->header));
}

void output_close(struct output *output)
{
	resp_buf_free(&output->buffer);
	for (unsigned int db = 0; db < KCACHE_DATABASES; db++)
		keymap_clear(&output->large[db]);
	*output = (struct output){ .fd = -1 };
}
