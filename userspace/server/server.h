/* SPDX-License-Identifier: MIT */
/*
 * kcache-server speaks Redis's protocol for one cache, and keeps no key itself.
 * It has one thread. What one operation of the module cannot do runs against an
 * overlay, and is committed as one of the module's transactions.
 */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include <kcache.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "resp/resp.h"
#include "util/fail.h"

/* What clients are told, so that they use what the server has. */
#define REDIS_VERSION		"7.2.4"
#define REDIS_VERSION_NUM	0x070204

/* Why a script was stopped. They are results that no operation on the cache gives the server. */
#define SCRIPT_OUT_OF_TIME	(-ELOOP)
#define SCRIPT_OUT_OF_MEMORY	(-ENOSR)

/* For a parameter that the signature of a callback brings. */
#define UNUSED __attribute__((unused))

struct command;
struct event;
struct event_base;

struct transaction {
	struct resp_buf queue;	/* of struct queued, in transaction.c */
	size_t count;
	bool open;
	bool failed;		/* a command was refused, so none will run */
};

struct watches {
	void *tree;
	size_t count, bytes;
};

enum reply_mode { REPLY_ON, REPLY_OFF, REPLY_SKIP, REPLY_SKIP_NEXT };

struct client {
	struct resp_buf in, out;
	size_t taken, sent;	/* how much of each is done with */
	struct resp_reader reader;
	unsigned int db;
	enum reply_mode reply_mode;
	bool resp3;
	bool authenticated;
	bool tcp;
	bool behind;		/* whole commands may be waiting in @in */
	bool input_ended;
	bool quitting;		/* no more commands run */
	bool deaf;		/* replies cannot be sent */
	bool overflowed;	/* to be dropped once the current command has run */
	struct transaction transaction;
	struct watches watches;

	int fd;
	struct event *readable, *writable, *deadline;
	size_t charged;		/* its part of server.buffered */
	int64_t id, created_ms, active_ms;
	const struct command *last_command;
	char *name, *lib_name, *lib_version;
	char *address;
	TAILQ_ENTRY(client) link;
};

struct server {
	struct kcache *cache;
	struct kcache_info info;
	struct event_base *events;
	const char *socket_path;
	unsigned int port;
	const char *password;
	bool allow_config;
	bool lazy_user_del, lazy_user_flush;
	size_t max_clients, max_buffers;
	size_t max_unsent;	/* a client with this much to read has its commands wait */
	int64_t script_time_ms;
	size_t script_memory;
	size_t half_ram;	/* bounds what one transaction notes of its keys */
	int status;		/* to exit with */

	TAILQ_HEAD(, client) clients;
	size_t client_count, buffered;
	int64_t started_ms, last_client_id;
	const struct command *running;	/* the command that an error reply counts against */
	bool rerunning;			/* after a conflict; the first run has been counted */
	struct {
		uint64_t conflicts, evicted_scripts;
		uint64_t commands, errors, connections, rejected_connections, dropped_clients;
	} stats;
};

extern struct server server;

/* listen.c: these return EXIT_DONE or fail. */
int listen_unix(const char *path);
int listen_tcp(const char *address, unsigned int port);
void listen_stop(void);

/* client.c */
void client_accept(int fd, bool tcp, const char *address);
/* Set whether the client may run commands, and the limits that go with that. */
void client_trust(struct client *client, bool trusted);
/*
 * Whether the client may hold @more bytes beyond what it does. Clients that hold
 * more are dropped to make room. If the answer is no, this one will be.
 */
bool client_afford(struct client *client, size_t more);

static inline bool client_is_clogged(const struct client *client)
{
	return client->out.len - client->sent >= server.max_unsent;
}

#endif
