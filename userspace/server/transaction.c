// SPDX-License-Identifier: MIT
/* MULTI, EXEC and WATCH. */
#include "reply.h"
#include "store.h"
#include "watch.h"

void transaction_queue(struct client *client, const struct request *request)
{
	struct transaction *transaction = &client->transaction;

	if (!transaction->failed)
		resp_put_command(&transaction->queue, request->argc, request->argv);
	transaction->count++;
	transaction->grows |= !!(request->command->flags & CMD_GROWS);
	resp_put_raw(reply_buffer(client), "+QUEUED\r\n", 9);
}

void transaction_discard(struct client *client)
{
	resp_buf_free(&client->transaction.queue);
	client->transaction = (struct transaction){};
	watch_clear(client);
}

static void run_multi(struct client *client, const struct request *request UNUSED)
{
	if (client->transaction.open) {
		reply_error(client, "ERR MULTI calls can not be nested");
		return;
	}
	client->transaction.open = true;
	reply_ok(client);
}

static void run_queue(struct client *client)
{
	const struct resp_buf *queue = &client->transaction.queue;
	struct resp_reader reader;

	reply_array(client, (int64_t)client->transaction.count);
	resp_reader_init(&reader, RESP_LIMITS_DEFAULT);
	for (size_t at = 0; at < queue->len;) {
		ssize_t size = resp_read_command(&reader, queue->data + at, queue->len - at);

		if (size <= 0) {
			client->out.failed = true;
			break;
		}
		at += size;
		command_run(client, &(struct request){ command_resolve(reader.argc, reader.argv),
						       reader.argc, reader.argv });
		/* Whatever becomes of the client, its transaction runs to the end. */
		if (!batch.count)
			client_afford(client, 0);
	}
	batch_run(client);
	resp_reader_reset(&reader);
}

static void run_exec(struct client *client, const struct request *request UNUSED)
{
	const struct transaction *transaction = &client->transaction;
	int changed;

	if (!transaction->open) {
		reply_error(client, "ERR EXEC without MULTI");
		return;
	}
	changed = watch_check(client);
	if (transaction->failed || transaction->queue.failed)
		reply_error(client, "EXECABORT Transaction discarded because of previous errors.");
	else if (transaction->grows && store_is_full())
		reply_error(client, "EXECABORT Transaction discarded because of: " OUT_OF_MEMORY);
	else if (changed < 0)
		reply_failure(client, changed);
	else if (changed)
		reply_null_array(client);
	else
		run_queue(client);
	transaction_discard(client);
}

static void run_discard(struct client *client, const struct request *request UNUSED)
{
	if (!client->transaction.open) {
		reply_error(client, "ERR DISCARD without MULTI");
		return;
	}
	transaction_discard(client);
	reply_ok(client);
}

static void run_watch(struct client *client, const struct request *request)
{
	int err = 0;

	if (client->transaction.open) {
		reply_error(client, "ERR WATCH inside MULTI is not allowed");
		return;
	}
	for (size_t i = 1; !err && i < request->argc && client_afford(client, 0); i++)
		err = watch_add(client, request->argv[i]);
	reply_ok_unless(client, err);
}

static void run_unwatch(struct client *client, const struct request *request UNUSED)
{
	watch_clear(client);
	reply_ok(client);
}

const struct command transaction_commands[] = {
	COMMAND("multi", run_multi, 1, CMD_NOT_QUEUED),
	COMMAND("exec", run_exec, 1, CMD_NOT_QUEUED),
	COMMAND("discard", run_discard, 1, CMD_NOT_QUEUED),
	COMMAND("watch", run_watch, -2, CMD_NOT_QUEUED, ALL_KEYS),
	COMMAND("unwatch", run_unwatch, 1, 0),
	{}
};
