// SPDX-License-Identifier: MIT
/*
 * Redis, Valkey and memcached, started here on a private Unix socket. The client is as cheap as one
 * can be: it patches keys and values into prepared messages, and parses nothing.
 */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "figure.h"
#include "peer.h"

#define MESSAGE_MAX	(BATCH * 256)

/* A message is its head, an item for each record, and its tail. K and V stand for key and value. */
#define K "\1"
#define V "\2"

struct form {
	const char *head, *item, *tail;
};

struct protocol {
	struct form requests[OPERATIONS], replies[OPERATIONS];
};

_Static_assert(KEY_LEN == 16 && VALUE_LEN == 100 && BATCH == 32, "the forms spell these out");

static const struct protocol resp = {
	.requests = {
		[GET] = { "*2\r\n$3\r\nGET\r\n", "$16\r\n" K "\r\n", "" },
		[GET_BATCH] = { "*33\r\n$4\r\nMGET\r\n", "$16\r\n" K "\r\n", "" },
		[SET] = { "*3\r\n$3\r\nSET\r\n", "$16\r\n" K "\r\n$100\r\n" V "\r\n", "" },
		[SET_BATCH] = { "*65\r\n$4\r\nMSET\r\n", "$16\r\n" K "\r\n$100\r\n" V "\r\n", "" },
	},
	.replies = {
		[GET] = { "", "$100\r\n" V "\r\n", "" },
		[GET_BATCH] = { "*32\r\n", "$100\r\n" V "\r\n", "" },
		[SET] = { "+OK\r\n", "", "" },
		[SET_BATCH] = { "+OK\r\n", "", "" },
	},
};

/* A quiet set answers only if it fails; the no-op ends the batch. */
static const struct protocol memcached = {
	.requests = {
		[GET] = { "mg ", K, " v\r\n" },
		[GET_BATCH] = { "get", " " K, "\r\n" },
		[SET] = { "", "ms " K " 100\r\n" V "\r\n", "" },
		[SET_BATCH] = { "", "ms " K " 100 q\r\n" V "\r\n", "mn\r\n" },
	},
	.replies = {
		[GET] = { "VA 100\r\n", V, "\r\n" },
		[GET_BATCH] = { "", "VALUE " K " 0 100\r\n" V "\r\n", "END\r\n" },
		[SET] = { "HD\r\n", "", "" },
		[SET_BATCH] = { "MN\r\n", "", "" },
	},
};

struct message {
	char bytes[MESSAGE_MAX];
	size_t len, item_len;
	char *key, *value;	/* in the first item, or NULL */
};

static struct message requests[OPERATIONS], replies[OPERATIONS];
static struct sockaddr_un address = { .sun_family = AF_UNIX };
static const char *program;
static pid_t server;
static int connection;

static void append(struct message *message, const char *text)
{
	for (; *text; text++) {
		char *end = message->bytes + message->len;

		if (*text == *K) {
			message->key = message->key ?: end;
			message->len += KEY_LEN;
		} else if (*text == *V) {
			message->value = message->value ?: end;
			message->len += VALUE_LEN;
		} else {
			*end = *text;
			message->len++;
		}
	}
}

static void compose(struct message *message, const struct form *form, int items)
{
	memset(message, 0, sizeof(*message));
	append(message, form->head);
	for (int i = 0; i < items; i++)
		append(message, form->item);
	message->item_len = (message->len - strlen(form->head)) / items;
	append(message, form->tail);
}

static inline void patch(struct message *message, const struct record *const *records, int count)
{
	char *key = message->key, *value = message->value;
	size_t stride = message->item_len;

	for (int i = 0; key && i < count; i++)
		memcpy(key + i * stride, records[i]->key, KEY_LEN);
	for (int i = 0; value && i < count; i++)
		memcpy(value + i * stride, records[i]->value, VALUE_LEN);
}

static inline void exchange(enum operation operation, const struct record *const *records,
			    int count)
{
	struct message *request = &requests[operation], *reply = &replies[operation];
	static char got[MESSAGE_MAX];
	ssize_t len;

	patch(request, records, count);
	patch(reply, records, count);
	if (send(connection, request->bytes, request->len, MSG_NOSIGNAL) != (ssize_t)request->len)
		err(EXIT_ERROR, "%s", program);
	for (size_t done = 0; done < reply->len; done += len) {
		len = recv(connection, got, reply->len - done, 0);
		if (len <= 0 || memcmp(got, reply->bytes + done, len))
			errx(EXIT_ERROR, "%s: wrong reply", program);
	}
}

static void get(const struct record *const *records)
{
	exchange(GET, records, 1);
}

static void get_batch(const struct record *const *records)
{
	exchange(GET_BATCH, records, BATCH);
}

static void set(const struct record *const *records)
{
	exchange(SET, records, 1);
}

static void set_batch(const struct record *const *records)
{
	exchange(SET_BATCH, records, BATCH);
}

static void hang_up(void)
{
	close(connection);
}

/* The server may still be starting. */
static void dial(void)
{
	uint64_t give_up = now_ns() + 60 * SECOND;

	connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (connection < 0)
		err(EXIT_ERROR, "socket");
	while (connect(connection, (struct sockaddr *)&address, sizeof(address))) {
		if (waitpid(server, NULL, WNOHANG) > 0 || now_ns() > give_up)
			errx(EXIT_ERROR, "%s did not start", program);
		sleep_until(now_ns() + 20 * MILLISECOND);
	}
}

static bool note_version(const char *name)
{
	char command[64], line[160];
	bool installed;
	FILE *output;

	snprintf(command, sizeof(command), "%s --version 2>/dev/null", program);
	output = popen(command, "r");
	if (!output)
		err(EXIT_ERROR, "%s", program);
	installed = fgets(line, sizeof(line), output);
	pclose(output);
	if (installed)
		note("%s: %.*s", name, (int)strcspn(line, "\n"), line);
	else
		note("%s: left out: %s is not on the path", name, program);
	return installed;
}

/* @argv may point to address.sun_path, which this fills in. */
static bool start(const char *name, const struct protocol *protocol, const char *const *argv)
{
	program = argv[0];
	if (!note_version(name))
		return false;

	for (int operation = 0; operation < OPERATIONS; operation++) {
		int items = operation == GET_BATCH || operation == SET_BATCH ? BATCH : 1;

		compose(&requests[operation], &protocol->requests[operation], items);
		compose(&replies[operation], &protocol->replies[operation], items);
	}
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", scratch_file(name));
	server = fork_child();
	if (!server) {
		execvp(program, (char *const *)argv);
		err(EXIT_ERROR, "%s", program);
	}
	return true;
}

static void stop(void)
{
	kill(server, SIGKILL);
	waitpid(server, NULL, 0);
	unlink(address.sun_path);
}

static bool start_resp(const char *name, const char *server_program)
{
	char folder[sizeof(address.sun_path)];

	/* There it finds no dump to load. */
	snprintf(folder, sizeof(folder), "%s", scratch_file(""));
	return start(name, &resp, (const char *[]){
		server_program, "--port", "0", "--unixsocket", address.sun_path, "--save", "",
		"--dir", folder, "--logfile", "/dev/null", NULL
	});
}

static bool start_redis(void)
{
	return start_resp("redis", "redis-server");
}

static bool start_valkey(void)
{
	return start_resp("valkey", "valkey-server");
}

static bool start_memcached(void)
{
	/* Only root heeds -u. A change of user would let the server outlive this process. */
	return start("memcached", &memcached, (const char *[]){
		"memcached", "-s", address.sun_path, "-u", "root", "-m", "256", "-t", "2",
		"-R", "64", NULL
	});
}

#define SERVER(name) \
	const struct peer name##_peer = { \
		#name, PEER_SERVER, start_##name, stop, dial, hang_up, \
		{ get, get_batch, set, set_batch }, \
	}

SERVER(redis);
SERVER(valkey);
SERVER(memcached);
