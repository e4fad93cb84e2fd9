/* SPDX-License-Identifier: MIT */
/*
 * Operations of the current client that wait to cross to the kernel together,
 * each with the function that will turn its outcome into a reply.
 */
#ifndef SERVER_BATCH_H
#define SERVER_BATCH_H

#include "command.h"

/* As many keys as a command can read or set without the overlay. */
#define BATCH_MAX KCACHE_ATOMIC_MAX
/* A pipeline's gets stop sooner, so that their slots stay in the CPU's cache. */
#define PIPELINED_READS_MAX 256

/* Room for one value. Not a power of two, so that the slots fall in different cache sets. */
#define SLOT_SIZE ((16U << 10) + 64)

typedef void render_fn(struct client *client, const struct kcache_op *op);

struct batch {
	size_t count;
	/* It has a get. Only reads may follow, as they are run again if that was cut short. */
	bool fetching;
	/* The input of the command that is adding operations, if it could be run later instead. */
	const char *origin;
	struct {
		render_fn *render;
		const struct command *command;
		const char *origin;	/* in the first step of a command */
		size_t array;		/* the length of an array reply that starts here */
	} steps[BATCH_MAX];
	struct kcache_op ops[BATCH_MAX];
	char slots[BATCH_MAX][SLOT_SIZE];
};

extern struct batch batch;

/*
 * Run the batch and reply. With @may_stop, reads that find the client clogged are
 * left undone, and the result is where in the input to take up again; else NULL.
 */
const char *batch_submit(struct client *client, bool may_stop);
/* The same for a batch whose operations have been run. */
const char *batch_reply(struct client *client, bool may_stop);

static inline void batch_clear(void)
{
	batch.count = 0;
	batch.fetching = false;
}

static inline void batch_run(struct client *client)
{
	if (batch.count)
		batch_submit(client, false);
}

/* The caller fills in the rest. What it points to must last until the batch has run. */
static inline struct kcache_op *batch_add(struct client *client, enum kcache_opcode opcode,
					  struct resp_str key, render_fn *render)
{
	size_t i;

	if (batch.count == BATCH_MAX)
		batch_submit(client, false);
	i = batch.count++;
	batch.steps[i].render = render;
	batch.steps[i].command = server.running;
	batch.steps[i].origin = batch.origin;
	batch.steps[i].array = 0;
	batch.origin = NULL;
	kcache_prep_db(client->db, &batch.ops[i], opcode, key.ptr, key.len);
	return &batch.ops[i];
}

/* Reply with the key's value. */
void batch_add_get(struct client *client, struct resp_str key);
/* Reply with how many of the request's keys the operation found. */
void batch_add_tally(struct client *client, const struct request *request,
		     enum kcache_opcode opcode, uint32_t flags);

/* Each gives an error for a failure, and else: */
render_fn render_ok;		/* OK */
render_fn render_ok_or_null;	/* OK, or null if the answer was no */
render_fn render_done;		/* 1, or 0 if the answer was no */
render_fn render_size;		/* the length of the value */

#endif
