// SPDX-License-Identifier: MIT
/* Commands on keys, whatever their values. */
#include "server/reply.h"
#include "server/store.h"

#define SAME_KEY "ERR source and destination objects are the same"

static void run_del(struct client *client, const struct request *request)
{
	batch_add_tally(client, request, KCACHE_OP_DEL, server.lazy_user_del ? KCACHE_F_ASYNC : 0);
}

static void run_unlink(struct client *client, const struct request *request)
{
	batch_add_tally(client, request, KCACHE_OP_DEL, KCACHE_F_ASYNC);
}

static void run_exists(struct client *client, const struct request *request)
{
	batch_add_tally(client, request, KCACHE_OP_STAT, 0);
}

static void run_touch(struct client *client, const struct request *request)
{
	batch_add_tally(client, request, KCACHE_OP_GET, KCACHE_F_RANGE);
}

static void render_type(struct client *client, const struct kcache_op *op)
{
	if (op->reply.result < 0 && op->reply.result != -ENOENT)
		reply_failure(client, op->reply.result);
	else
		reply_status(client, op->reply.result < 0 ? "none" : "string");
}

static void run_type(struct client *client, const struct request *request)
{
	batch_add(client, KCACHE_OP_STAT, request->argv[1], render_type);
}

static void render_renamed(struct client *client, const struct kcache_op *op)
{
	if (op->flags & KCACHE_F_NX && op->reply.result != -ENOENT)
		render_done(client, op);
	else
		render_ok(client, op);
}

/* The variant is the operation's flags. */
static void run_rename(struct client *client, const struct request *request)
{
	struct kcache_op *op = batch_add(client, KCACHE_OP_RENAME, request->argv[1],
					 render_renamed);

	kcache_op_value(op, request->argv[2].ptr, request->argv[2].len);
	op->flags = request->command->variant;
}

/* Store what @item is under another name or in another database. */
static int store_copy(const struct item *item, unsigned int db, struct resp_str key, uint32_t flags)
{
	struct kcache_op op;

	if (!item->version)
		return -ENOENT;
	kcache_prep_db(db, &op, KCACHE_OP_SET, key.ptr, key.len);
	op_set_value(&op, item_value(item), exact_deadline(item->deadline));
	op.flags |= flags;
	return store_exec(&op);
}

static void run_copy(struct client *client, const struct request *request)
{
	const struct resp_str *argv = request->argv;
	unsigned int db = client->db;
	uint32_t flags = KCACHE_F_NX;
	SCOPED_ITEM(item);
	int result;

	for (size_t i = 3; i < request->argc; i++) {
		if (resp_is(argv[i], "replace")) {
			flags = 0;
		} else if (!resp_is(argv[i], "db") || ++i == request->argc) {
			reply_syntax_error(client);
			return;
		} else if (!arg_db(client, argv[i], &db)) {
			return;
		}
	}
	if (db == client->db && !compare_strings(argv[1], argv[2])) {
		reply_error(client, SAME_KEY);
		return;
	}
	result = item_load(&item, client->db, argv[1], 0);
	reply_done(client, result ? result : store_copy(&item, db, argv[2], flags));
}

static void run_move(struct client *client, const struct request *request)
{
	struct resp_str key = request->argv[1];
	SCOPED_ITEM(item);
	unsigned int db;
	int err;

	if (!arg_db(client, request->argv[2], &db))
		return;
	if (db == client->db) {
		reply_error(client, SAME_KEY);
		return;
	}
	err = item_load(&item, client->db, key, KCACHE_F_PEEK);
	if (!err)
		err = store_copy(&item, db, key, KCACHE_F_NX | item.mark);
	if (!err)
		err = store_remove(client->db, key, item.version);
	reply_done(client, err);
}

const struct command key_commands[] = {
	COMMAND("del", run_del, -2, CMD_WRITE | CMD_BATCHED | CMD_COMPOUND, ALL_KEYS),
	COMMAND("unlink", run_unlink, -2, CMD_WRITE | CMD_BATCHED | CMD_COMPOUND, ALL_KEYS),
	COMMAND("exists", run_exists, -2, CMD_LOOKUP | CMD_COMPOUND, ALL_KEYS),
	COMMAND("touch", run_touch, -2, CMD_LOOKUP | CMD_COMPOUND, ALL_KEYS),
	COMMAND("type", run_type, 2, CMD_LOOKUP, ONE_KEY),
	COMMAND("rename", run_rename, 3, CMD_WRITE | CMD_BATCHED, TWO_KEYS),
	COMMAND("renamenx", run_rename, 3, CMD_WRITE | CMD_BATCHED, TWO_KEYS,
		.variant = KCACHE_F_NX),
	COMMAND("copy", run_copy, -3, CMD_STORE | CMD_COMPOUND, TWO_KEYS),
	COMMAND("move", run_move, 3, CMD_WRITE | CMD_COMPOUND, ONE_KEY),
	{}
};
