// SPDX-License-Identifier: MIT
/* Getting, setting and counting: the commands on one whole value. */
#include <stdlib.h>

#include "server/reply.h"
#include "server/store.h"

#define SET_OPTIONS (OPT_NX | OPT_XX | OPT_COMPARE | OPT_GET | OPT_KEEPTTL | OPT_TIME)

static void run_get(struct client *client, const struct request *request)
{
	batch_add_get(client, request->argv[1]);
}

static void run_mget(struct client *client, const struct request *request)
{
	batch_add_get(client, request->argv[1]);
	batch.steps[batch.count - 1].array = request->argc - 1;
	for (size_t i = 2; i < request->argc; i++)
		batch_add_get(client, request->argv[i]);
}

static void run_strlen(struct client *client, const struct request *request)
{
	/* Unlike a stat, an empty range counts as a use of the key. */
	batch_add(client, KCACHE_OP_GET, request->argv[1], render_size)->flags = KCACHE_F_RANGE;
}

/* Run a write, and reply with the value that the key had. */
static void exec_and_get(struct client *client, struct kcache_op *op)
{
	char *value;
	int result;

	batch_run(client);
	op->flags |= KCACHE_F_GET;
	result = store_exec_alloc(op, &value);
	if (result < 0 && !kcache_means_no(result))
		reply_failure(client, result);
	else if (value)
		reply_bulk(client, (struct resp_str){ value, op->reply.size });
	else
		reply_null(client);
	free(value);
}

static void set(struct client *client, struct resp_str key, struct resp_str value,
		unsigned int given, struct expiry expiry)
{
	struct kcache_op op;

	expiry.flags |= (given & OPT_NX ? KCACHE_F_NX : 0) | (given & OPT_XX ? KCACHE_F_XX : 0);
	if (!(given & OPT_GET)) {
		op_set_value(batch_add(client, KCACHE_OP_SET, key, render_ok_or_null), value,
			     expiry);
		return;
	}
	kcache_prep_db(client->db, &op, KCACHE_OP_SET, key.ptr, key.len);
	op_set_value(&op, value, expiry);
	exec_and_get(client, &op);
}

static bool meets_comparison(const struct item *item, const struct write_options *options)
{
	bool equal = item->version && !compare_strings(item_value(item), options->operand);

	return equal == !!(options->given & OPT_IFEQ);
}

static void set_if(struct client *client, struct resp_str key, struct resp_str value,
		   const struct write_options *options, struct expiry expiry)
{
	int64_t give_up = 0;
	SCOPED_ITEM(old);
	int result;

	batch_run(client);
	do {
		result = item_load(&old, client->db, key,
				   options->given & OPT_GET ? 0 : KCACHE_F_PEEK);
		if (!result && !meets_comparison(&old, options))
			result = -EALREADY;
		else if (!result)
			result = store_replace(client->db, key, &(uint64_t){ old.version }, value, expiry);
	} while (keep_trying(&result, &give_up));

	if (result && result != -EALREADY)
		reply_failure(client, result);
	else if (options->given & OPT_GET && old.version)
		reply_bulk(client, item_value(&old));
	else if (options->given & OPT_GET || result)
		reply_null(client);
	else
		reply_ok(client);
}

static void run_set(struct client *client, const struct request *request)
{
	const struct resp_str *argv = request->argv;
	struct write_options options;
	struct expiry expiry;

	if (request->argc == 3) {
		op_set_value(batch_add(client, KCACHE_OP_SET, argv[1], render_ok), argv[2],
			     NO_EXPIRY);
		return;
	}
	if (!arg_write_options(client, request, 3, SET_OPTIONS, &options) ||
	    !arg_expiry(client, request, &options, &expiry))
		return;
	if (options.given & OPT_COMPARE)
		set_if(client, argv[1], argv[2], &options, expiry);
	else
		set(client, argv[1], argv[2], options.given, expiry);
}

static void run_setex(struct client *client, const struct request *request)
{
	struct write_options options = { .given = request->command->variant,
					 .time = request->argv[2] };
	struct expiry expiry;

	if (arg_expiry(client, request, &options, &expiry))
		set(client, request->argv[1], request->argv[3], 0, expiry);
}

static void run_setnx(struct client *client, const struct request *request)
{
	op_set_value(batch_add(client, KCACHE_OP_SET, request->argv[1], render_done),
		     request->argv[2], (struct expiry){ KCACHE_NO_TTL, KCACHE_F_NX });
}

static void run_getset(struct client *client, const struct request *request)
{
	set(client, request->argv[1], request->argv[2], OPT_GET, NO_EXPIRY);
}

static void run_getdel(struct client *client, const struct request *request)
{
	struct kcache_op op;

	kcache_prep_db(client->db, &op, KCACHE_OP_DEL, request->argv[1].ptr, request->argv[1].len);
	exec_and_get(client, &op);
}

static void run_getex(struct client *client, const struct request *request)
{
	struct resp_str key = request->argv[1];
	struct write_options options;
	struct expiry expiry;
	struct kcache_op op;
	size_t before;

	if (!arg_write_options(client, request, 2, OPT_TIME | OPT_PERSIST, &options))
		return;
	if (!options.given) {
		batch_add_get(client, key);
		return;
	}
	before = reply_buffer(client)->len;
	if (arg_expiry(client, request, &options, &expiry)) {
		kcache_prep_db(client->db, &op, KCACHE_OP_PERSIST, key.ptr, key.len);
		if (options.given & OPT_TIME) {
			op.opcode = KCACHE_OP_EXPIRE;
			op.ttl_ms = expiry.ttl_ms;
			op.flags = expiry.flags;
		}
		exec_and_get(client, &op);
		return;
	}
	/* Redis looks for the key before it looks at the time. */
	kcache_prep_db(client->db, &op, KCACHE_OP_STAT, key.ptr, key.len);
	if (store_exec(&op) == -ENOENT) {
		client->out.len = before;
		reply_null(client);
	}
}

static void delete_if(struct client *client, struct resp_str key,
		      const struct write_options *options)
{
	int64_t give_up = 0;
	SCOPED_ITEM(old);
	int result;

	do {
		result = item_load(&old, client->db, key, KCACHE_F_PEEK);
		if (!result &&
		    (!old.version || (options->given && !meets_comparison(&old, options))))
			result = -EALREADY;
		else if (!result)
			result = store_remove(client->db, key, old.version);
	} while (keep_trying(&result, &give_up));
	reply_done(client, result);
}

static void run_delifeq(struct client *client, const struct request *request)
{
	delete_if(client, request->argv[1],
		  &(struct write_options){ .given = OPT_IFEQ, .operand = request->argv[2] });
}

static void run_delex(struct client *client, const struct request *request)
{
	struct write_options options;

	if (request->argc != 2 && request->argc != 4)
		reply_arity_error(client, request->command);
	else if (arg_write_options(client, request, 2, OPT_COMPARE, &options))
		delete_if(client, request->argv[1], &options);
}

static void run_append(struct client *client, const struct request *request)
{
	op_set_value(batch_add(client, KCACHE_OP_APPEND, request->argv[1], render_size),
		     request->argv[2], NO_EXPIRY);
}

static void render_sum(struct client *client, const struct kcache_op *op)
{
	if (op->reply.result < 0)
		reply_failure(client, op->reply.result);
	else
		reply_integer(client, op->reply.number);
}

/* The variant is the sign. */
static void run_incr(struct client *client, const struct request *request)
{
	struct kcache_op *op;
	int64_t by = 1;

	if (request->argc == 3 && !arg_integer(client, request->argv[2], &by))
		return;
	if (__builtin_mul_overflow(by, request->command->variant, &by)) {
		reply_error(client, "ERR decrement would overflow");
		return;
	}
	op = batch_add(client, KCACHE_OP_INCR, request->argv[1], render_sum);
	op->incr.by = by;
	op->ttl_ms = KCACHE_NO_TTL;
}

#define CMD_BATCHED_STORE (CMD_STORE | CMD_BATCHED)

const struct command string_commands[] = {
	COMMAND("get", run_get, 2, CMD_LOOKUP, ONE_KEY),
	COMMAND("mget", run_mget, -2, CMD_LOOKUP | CMD_COMPOUND, ALL_KEYS),
	COMMAND("strlen", run_strlen, 2, CMD_LOOKUP, ONE_KEY),
	COMMAND("set", run_set, -3, CMD_BATCHED_STORE, ONE_KEY),
	COMMAND("setex", run_setex, 4, CMD_BATCHED_STORE, ONE_KEY, .variant = OPT_EX),
	COMMAND("psetex", run_setex, 4, CMD_BATCHED_STORE, ONE_KEY, .variant = OPT_PX),
	COMMAND("setnx", run_setnx, 3, CMD_BATCHED_STORE, ONE_KEY),
	COMMAND("getset", run_getset, 3, CMD_STORE, ONE_KEY),
	COMMAND("getdel", run_getdel, 2, CMD_WRITE, ONE_KEY),
	COMMAND("getex", run_getex, -2, CMD_WRITE, ONE_KEY),
	COMMAND("delifeq", run_delifeq, 3, CMD_WRITE, ONE_KEY),
	COMMAND("delex", run_delex, -2, CMD_WRITE, ONE_KEY),
	COMMAND("append", run_append, 3, CMD_BATCHED_STORE, ONE_KEY),
	COMMAND("incr", run_incr, 2, CMD_BATCHED_STORE, ONE_KEY, .variant = 1),
	COMMAND("decr", run_incr, 2, CMD_BATCHED_STORE, ONE_KEY, .variant = -1),
	COMMAND("incrby", run_incr, 3, CMD_BATCHED_STORE, ONE_KEY, .variant = 1),
	COMMAND("decrby", run_incr, 3, CMD_BATCHED_STORE, ONE_KEY, .variant = -1),
	{}
};
