// SPDX-License-Identifier: MIT
/*
 * Connections and their buffers.
 *
 * A client that does not read its replies has its commands wait. Its input is
 * still taken in, since many clients write a whole pipeline before they read.
 * What all clients hold is bounded together, at the cost of whoever holds most.
 */
#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/clock.h"
#include "reply.h"

#define READ_MIN	(64U << 10)
#define READ_MAX	(16U << 20)
#define READ_AHEAD	512
#define OUT_MIN		(16U << 10)
/* The input that one client gets through before the others have their turn. */
#define TURN_MAX	(256U << 10)
#define KEPT_ARGS_MAX	1024
/* What a client may hold before it has given the password. */
#define STRANGER_MAX	(128U << 10)

#define STRANGER_LIMITS \
	((struct resp_limits){ .bulk = 16U << 10, .elements = 10, .message = 32U << 10 })

/* To give the password in, and to read a reply in once no more input is taken. */
static const struct timeval patience = { .tv_sec = 10 };

static size_t client_holds(const struct client *client)
{
	return client->in.len + client->out.len + client->transaction.queue.len +
	       client->watches.bytes;
}

static void client_free(struct client *client)
{
	if (client->readable)
		event_free(client->readable);
	if (client->writable)
		event_free(client->writable);
	if (client->deadline)
		event_free(client->deadline);
	close(client->fd);
	transaction_discard(client);
	resp_reader_reset(&client->reader);
	resp_buf_free(&client->in);
	resp_buf_free(&client->out);
	free(client->name);
	free(client->lib_name);
	free(client->lib_version);
	free(client->address);
	server.buffered -= client->charged;
	server.client_count--;
	TAILQ_REMOVE(&server.clients, client, link);
	free(client);
}

static void drop(struct client *client, const char *why)
{
	complain("dropped client %lld from %s: %s", (long long)client->id, client->address, why);
	server.stats.dropped_clients++;
	client_free(client);
}

static void drop_for_size(struct client *client)
{
	drop(client, "its requests and replies do not fit in --max-buffers");
}

static void recharge(struct client *client)
{
	server.buffered -= client->charged;
	client->charged = client_holds(client);
	server.buffered += client->charged;
}

static struct client *largest_client(void)
{
	struct client *largest = TAILQ_FIRST(&server.clients), *client;

	TAILQ_FOREACH(client, &server.clients, link) {
		if (client->charged > largest->charged)
			largest = client;
	}
	return largest;
}

bool client_afford(struct client *client, size_t more)
{
	recharge(client);
	client->overflowed |= client->in.failed || client->out.failed ||
			      client->charged + more > server.max_buffers ||
			      (!client->authenticated && client->charged > STRANGER_MAX);
	while (!client->overflowed && server.buffered + more > server.max_buffers) {
		struct client *largest = largest_client();

		if (largest->charged > client->charged + more)
			drop_for_size(largest);
		else
			client->overflowed = true;
	}
	if (client->overflowed) {
		client->out.len = 0;
		client->sent = 0;
	}
	return !client->overflowed;
}

void client_trust(struct client *client, bool trusted)
{
	client->authenticated = trusted;
	client->reader.limits = trusted ? RESP_LIMITS_DEFAULT : STRANGER_LIMITS;
	client->reader.limits.message = MIN(client->reader.limits.message, server.max_buffers);
	if (trusted)
		event_del(client->deadline);
	else
		event_add(client->deadline, &patience);
}

/* Forget the @done bytes at the start of @buf, once that costs no more than they did. */
static void trim(struct resp_buf *buf, size_t *done)
{
	struct resp_buf rest = {};

	if (*done < buf->len - *done || buf->failed)
		return;
	/* Into a new buffer, so that an idle client holds none. */
	if (*done < buf->len)
		resp_put_raw(&rest, buf->data + *done, buf->len - *done);
	resp_buf_free(buf);
	*buf = rest;
	*done = 0;
}

static void receive(struct client *client)
{
	struct resp_buf *in = &client->in;
	size_t have = in->len - client->taken, want = READ_MIN;
	ssize_t got;
	char *to;

	/* Little past the end of a large value, since what follows it has to be moved. */
	if (have && !client->behind && client->reader.need > MAX(have, READ_MIN / 2))
		want = MIN(client->reader.need - have, READ_MAX) + READ_AHEAD;
	to = resp_buf_reserve(in, want);
	if (!to)
		return;
	got = recv(client->fd, to, want, 0);
	if (got > 0)
		in->len += got;
	else if (!got || (errno != EAGAIN && errno != EINTR))
		client->input_ended = true;
}

static void transmit(struct client *client)
{
	struct resp_buf *out = &client->out;

	if (client->sent < out->len && !client->deaf) {
		ssize_t put = send(client->fd, out->data + client->sent, out->len - client->sent,
				   MSG_NOSIGNAL);

		if (put >= 0)
			client->sent += put;
		else if (errno != EAGAIN && errno != EINTR)
			client->deaf = true;
	}
	/* One that has hung up still has the commands run that it sent. */
	if (client->deaf)
		client->sent = out->len;
	if (client->sent == out->len ||
	    (client->sent >= server.max_unsent && !client_is_clogged(client)))
		trim(out, &client->sent);
}

/* Run the batch. Returns false if its last commands were put back in the input. */
static bool settle(struct client *client)
{
	const char *stopped = batch.count ? batch_submit(client, true) : NULL;

	if (stopped) {
		client->taken = stopped - client->in.data;
		client->behind = true;
		resp_reader_reset(&client->reader);
	}
	return !stopped;
}

/* Whether a request can only add reads to the batch, so that both can yet be put back. */
static bool joins_reads(const struct client *client, const struct request *request, size_t size)
{
	const struct command *command = request->command;

	return command && command->flags & CMD_JOINS && size <= KCACHE_KEY_MAX &&
	       !has_wrong_arity(request) && !is_compound(request) &&
	       batch.count < PIPELINED_READS_MAX && client->reply_mode == REPLY_ON;
}

static void refuse_input(struct client *client, const char *start)
{
	const struct resp_reader *reader = &client->reader;

	if (!strcmp(reader->error, "expected '$'"))
		reply_error(client, "ERR Protocol error: expected '$', got '%c'",
			    start[reader->error_at] ? start[reader->error_at] : ' ');
	else
		reply_error(client, "ERR Protocol error: %s", reader->error);
	client->quitting = true;
}

/* Returns false if no more can run for now. */
static inline bool run_next(struct client *client)
{
	struct resp_reader *reader = &client->reader;
	char *start = client->in.data + client->taken;
	struct request request;
	ssize_t size;

	/* An inline command can be read only once, so it must not be put back. */
	if (*start != RESP_ARRAY && batch.fetching && !settle(client))
		return false;
	size = resp_read_request(reader, start, client->in.len - client->taken);
	if (size <= 0) {
		if (size && settle(client))
			refuse_input(client, start);
		return false;
	}
	if (reader->argc) {
		request = (struct request){ command_resolve(reader->argc, reader->argv),
					    reader->argc, reader->argv };
		if (batch.fetching && !joins_reads(client, &request, size) && !settle(client))
			return false;
		batch.origin = start;
		dispatch(client, &request, size);
		if (request.argc > KEPT_ARGS_MAX)
			resp_reader_reset(reader);
	}
	client->taken += size;
	return true;
}

static void run_commands(struct client *client)
{
	size_t turn_end = client->taken + TURN_MAX;

	client->behind = false;
	resp_buf_reserve(&client->out, OUT_MIN);
	while (client->taken < client->in.len && !client->quitting && !client->overflowed) {
		client->behind = client->taken >= turn_end || client_is_clogged(client);
		if (client->behind || !run_next(client))
			break;
	}
	if (!client->overflowed)
		settle(client);
	batch_run(client);
	if (client->quitting)
		client->taken = client->in.len;
	trim(&client->in, &client->taken);
}

static void wait_for_next_turn(struct client *client)
{
	static const struct timeval at_once;
	bool ready = client->behind && !client_is_clogged(client);
	bool flooded = client->behind && !ready && client->in.len > server.max_buffers / 2;
	const struct timeval *limit = ready ? &at_once : flooded ? &patience : NULL;

	if (ready || flooded || client->quitting || client->input_ended)
		event_del(client->readable);
	else if (!event_pending(client->readable, EV_READ, NULL))
		event_add(client->readable, NULL);

	if (ready || client->out.len) {
		event_remove_timer(client->writable);
		event_add(client->writable, limit);
	} else if (event_pending(client->writable, EV_WRITE, NULL)) {
		event_del(client->writable);
	}
}

static void serve(evutil_socket_t fd UNUSED, short what, void *arg)
{
	struct client *client = arg;

	if (what == EV_TIMEOUT && client_is_clogged(client)) {
		drop(client, "it sends without reading its replies");
		return;
	}
	client->active_ms = monotonic_ms();
	if (what & EV_READ)
		receive(client);
	run_commands(client);
	if (!client_afford(client, 0)) {
		drop_for_size(client);
		return;
	}
	transmit(client);
	recharge(client);
	if ((client->quitting || client->input_ended) && !client->out.len && !client->behind)
		client_free(client);
	else
		wait_for_next_turn(client);
}

static void drop_stranger(evutil_socket_t fd UNUSED, short what UNUSED, void *client)
{
	drop(client, "it gave no password");
}

void client_accept(int fd, bool tcp, const char *address)
{
	static const char refusal[] = "-ERR max number of clients reached\r\n";
	struct client *client = NULL;

	if (server.client_count < server.max_clients)
		client = calloc(1, sizeof(*client));
	if (!client) {
		send(fd, refusal, strlen(refusal), MSG_NOSIGNAL);
		close(fd);
		server.stats.rejected_connections++;
		return;
	}
	client->fd = fd;
	client->tcp = tcp;
	client->id = ++server.last_client_id;
	client->created_ms = monotonic_ms();
	client->active_ms = client->created_ms;
	client->address = strdup(address);
	client->readable = event_new(server.events, fd, EV_READ | EV_PERSIST, serve, client);
	client->writable = event_new(server.events, fd, EV_WRITE | EV_PERSIST, serve, client);
	client->deadline = evtimer_new(server.events, drop_stranger, client);
	TAILQ_INSERT_TAIL(&server.clients, client, link);
	server.client_count++;
	server.stats.connections++;
	if (!client->address || !client->readable || !client->writable || !client->deadline ||
	    event_add(client->readable, NULL)) {
		client_free(client);
		return;
	}
	/* On the Unix socket, the file's permissions have done the checking. */
	client_trust(client, !tcp);
}
