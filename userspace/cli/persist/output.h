/* SPDX-License-Identifier: MIT */
/* Writing a dump or a journal. Each call that returns an int gives EXIT_DONE or fails. */
#ifndef PERSIST_OUTPUT_H
#define PERSIST_OUTPUT_H

#include <kcache.h>

#include "frame.h"
#include "util/keymap.h"

#define NO_LIMIT UINT64_MAX

struct output {
	const char *path;	/* for messages */
	int fd;			/* -1 if there is no file, which takes every record */

	/* Private. */
	struct file_header header;
	struct resp_buf buffer;
	bool in_block;
	size_t frame_at;	/* in @buffer, the room for the frame of the open block */
	unsigned int selected;	/* the database of the last record, plus 1 */
	uint64_t written;
	uint32_t blocks;
	uint64_t whole_size;	/* @written and @blocks when the file last ended with a block */
	uint32_t whole_blocks;
	struct keymap large[KCACHE_DATABASES];	/* a journal's struct large_value, by a key's hash */
};

/* Start the empty file @fd. */
void output_open(struct output *output, const char *path, int fd, enum file_kind kind,
		 uint64_t run_id);
/* Leaves the descriptor open, and @output without a file. */
void output_close(struct output *output);

/* With the bytes that wait to be written. */
static inline uint64_t output_size(const struct output *output)
{
	return output->written + output->buffer.len;
}

/*
 * Record the key as the get @op found it, or that it is missing. A journal takes only
 * what is new of a large value that grew, or whose deadline moved while it was not @set.
 * Returns EXIT_NO, and records nothing, if the file would grow beyond about @limit.
 */
int output_put_key(struct output *output, const struct kcache_op *op, bool set, uint64_t limit);
void output_put_flushdb(struct output *output, unsigned int db);
void output_put_swapdb(struct output *output, unsigned int a, unsigned int b);
/* Write all records that wait. */
int output_flush(struct output *output);
/* Write them, and the end mark. */
int output_end(struct output *output);
/* After a failure: cut the file back to its last whole block, and end it there if that fits. */
void output_roll_back(struct output *output);

#endif
