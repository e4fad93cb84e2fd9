// SPDX-License-Identifier: MIT
/*
 * Setting many keys, all or none. The module takes them one by one and may refuse
 * any, so what they held is read first, to be put back.
 */
#include <stdlib.h>

#include "reply.h"
#include "store.h"

struct pair {
	const struct resp_str *key;	/* the value follows it */
	struct item old;		/* its bytes lie in mset.old_bytes */
	size_t old_at;
	uint64_t written;		/* the version that it got, or 0 */
};

struct mset {
	struct client *client;
	struct pair *pairs;
	size_t count;
	unsigned int condition;		/* OPT_NX, OPT_XX or 0 */
	struct expiry expiry;
	struct resp_buf old_bytes;
};

static int compare_pairs(const void *left, const void *right)
{
	const struct pair *a = left, *b = right;
	int order = compare_strings(*a->key, *b->key);

	return order ? order : (a->key > b->key) - (a->key < b->key);
}

/* Keep the last pair of each key, or the first would break the condition of the next. */
static void drop_repeats(struct mset *mset)
{
	struct pair *pairs = mset->pairs;
	size_t kept = 0;

	qsort(pairs, mset->count, sizeof(*pairs), compare_pairs);
	for (size_t i = 0; i < mset->count; i++) {
		if (i + 1 == mset->count || compare_strings(*pairs[i].key, *pairs[i + 1].key))
			pairs[kept++] = pairs[i];
	}
	mset->count = kept;
}

static int remember(struct mset *mset, struct pair *pair, const struct kcache_op *op)
{
	int result = op->reply.result;
	struct resp_str bytes = { (char *)(uintptr_t)op->buf, result };
	SCOPED_ITEM(large);

	if (result < 0 && result != -ENOENT && result != -ENOBUFS)
		return result;
	if (mset->condition == (result == -ENOENT ? OPT_XX : OPT_NX))
		return -EALREADY;
	if (result == -ENOENT)
		return 0;
	pair->old = (struct item){ .version = op->reply.version, .deadline = op->reply.ttl_ms };
	if (result == -ENOBUFS) {
		result = item_load(&large, mset->client->db, *pair->key, KCACHE_F_PEEK);
		if (result)
			return result;
		pair->old = large;
		bytes = item_value(&large);
	}
	pair->old.len = bytes.len;
	pair->old_at = mset->old_bytes.len;
	if (pair->old_at + bytes.len > server.max_buffers)
		return -ENOMEM;
	resp_put_raw(&mset->old_bytes, bytes.ptr, bytes.len);
	return mset->old_bytes.failed ? -ENOMEM : 0;
}

/* These two borrow the room of the batch, which is empty. */

static int read_some(struct mset *mset, struct pair *pairs, size_t count)
{
	int err = 0;

	for (size_t i = 0; i < count; i++) {
		struct kcache_op *op = &batch.ops[i];

		kcache_prep_db(mset->client->db, op, KCACHE_OP_GET, pairs[i].key->ptr,
			       pairs[i].key->len);
		op->flags = KCACHE_F_PEEK | KCACHE_F_ABSTIME;
		kcache_op_buf(op, batch.slots[i], SLOT_SIZE);
	}
	store_submit(batch.ops, count);
	for (size_t i = 0; i < count && !err; i++)
		err = remember(mset, &pairs[i], &batch.ops[i]);
	return err;
}

static int write_some(struct mset *mset, struct pair *pairs, size_t count)
{
	int err = 0;

	for (size_t i = 0; i < count; i++) {
		struct kcache_op *op = &batch.ops[i];

		kcache_prep_db(mset->client->db, op, KCACHE_OP_SET, pairs[i].key->ptr,
			       pairs[i].key->len);
		op_set_value(op, pairs[i].key[1], mset->expiry);
		if (mset->condition)
			op->flags |= mset->condition == OPT_NX ? KCACHE_F_NX : KCACHE_F_XX;
	}
	store_submit(batch.ops, count);
	for (size_t i = 0; i < count; i++) {
		if (batch.ops[i].reply.result >= 0)
			pairs[i].written = batch.ops[i].reply.version;
		else if (!err)
			err = batch.ops[i].reply.result;
	}
	return err;
}

static int in_batches(struct mset *mset, int (*step)(struct mset *, struct pair *, size_t))
{
	int err = 0;

	for (size_t at = 0; at < mset->count && !err; at += BATCH_MAX)
		err = step(mset, mset->pairs + at, MIN(mset->count - at, BATCH_MAX));
	return err;
}

/* Backwards, so that each old value finds the room that it left. Later writes by others stay. */
static void undo(struct mset *mset)
{
	for (size_t i = mset->count; i--;) {
		struct pair *pair = &mset->pairs[i];

		pair->old.data = pair->old.len ? mset->old_bytes.data + pair->old_at : NULL;
		if (pair->written)
			store_restore(mset->client->db, *pair->key, &pair->written, &pair->old);
	}
}

static int set_all(struct client *client, const struct resp_str *args, size_t count,
		   unsigned int condition, struct expiry expiry)
{
	struct mset mset = { client, calloc(count, sizeof(struct pair)), count, condition, expiry,
			     {} };
	int err;

	if (!mset.pairs)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		mset.pairs[i].key = &args[2 * i];
	if (condition)
		drop_repeats(&mset);
	err = in_batches(&mset, read_some);
	if (!err)
		err = in_batches(&mset, write_some);
	if (err)
		undo(&mset);
	resp_buf_free(&mset.old_bytes);
	free(mset.pairs);
	return err;
}

/* The variant is the condition. */
static void run_mset(struct client *client, const struct request *request)
{
	unsigned int condition = request->command->variant;
	int result;

	if (request->argc % 2 == 0) {
		reply_arity_error(client, request->command);
		return;
	}
	result = set_all(client, request->argv + 1, request->argc / 2, condition, NO_EXPIRY);
	if (condition)
		reply_done(client, result);
	else
		reply_ok_unless(client, result);
}

static void run_msetex(struct client *client, const struct request *request)
{
	struct write_options options;
	struct expiry expiry;
	int64_t count;

	if (!resp_to_int(request->argv[1], &count) || count < 1 || count > INT32_MAX)
		reply_error(client, "ERR invalid numkeys value or out of range");
	else if ((size_t)count > (request->argc - 2) / 2)
		reply_syntax_error(client);
	else if (arg_write_options(client, request, 2 + 2 * count,
				   OPT_NX | OPT_XX | OPT_KEEPTTL | OPT_TIME, &options) &&
		 arg_expiry(client, request, &options, &expiry))
		reply_done(client, set_all(client, request->argv + 2, count,
					   options.given & (OPT_NX | OPT_XX), expiry));
}

const struct command mset_commands[] = {
	COMMAND("mset", run_mset, -3, CMD_STORE, .keys = { 1, -1, 2 }),
	COMMAND("msetnx", run_mset, -3, CMD_STORE, .keys = { 1, -1, 2 }, .variant = OPT_NX),
	COMMAND("msetex", run_msetex, -4, CMD_STORE),
	{}
};
