/* SPDX-License-Identifier: MIT */
/*
 * A session lasts from connecting to every primary until the first problem with any.
 *
 * Each primary has one link, on which it names the keys that change. Those keys, and
 * the ones that a load's SCAN finds, are then fetched. A key's value is thus always
 * asked for after the news of its change, and never twice at once, so no reply can
 * overwrite a newer one, not even when a cluster moves the key between links.
 *
 * A call that returns -1 has noted a problem.
 */
#ifndef FOLLOW_SESSION_H
#define FOLLOW_SESSION_H

#include "cluster.h"
#include "link.h"
#include "problem.h"
#include "store.h"

#define PRIMARIES_MAX 1024

/* In the order of the parts that ask: handshake, round, load, fetch. */
enum request_kind {
	REQUEST_HELLO,
	REQUEST_ENDPOINTS,
	REQUEST_DISCOVER,
	REQUEST_OPTIONAL,
	REQUEST_SELECT,
	REQUEST_TRACKING,
	REQUEST_TIME,
	REQUEST_SWAPS,
	REQUEST_NODES,
	REQUEST_ROLE,
	REQUEST_PING,
	REQUEST_SCAN,
	REQUEST_ASKING,
	REQUEST_LENGTH,
	REQUEST_VALUE,
	REQUEST_EMPTINESS,
	REQUEST_DEADLINE,
	REQUEST_TTL,
};

struct primary {
	struct link link;
	struct node node;

	bool tells_deadlines;		/* it has PEXPIRETIME, and lets its clock be read */
	int64_t clock_offset;		/* its Unix time less CLOCK_BOOTTIME */
	bool hides_swaps;
	int64_t swaps;			/* how often SWAPDB has run */
	unsigned int pings;		/* answered in this round */

	enum { SCAN_OVER, SCAN_DUE, SCAN_SENT } scan;
	char cursor[RESP_HEADER_MAX];

	/* The reply with a value, which waits in the link's input for its deadline. */
	enum { HELD_NOTHING, HELD_VALUE, HELD_EMPTY, HELD_ABSENCE, HELD_REDIRECT } held;
	size_t held_at, held_len;
	struct redirect redirect;
};

/* Keys are fetched in batches, one after the other. */
struct fetcher {
	struct keymap waiting, batch;	/* of struct fetch_note */
	size_t asked, answered;		/* keys of @batch */
	struct resp_buf measured;	/* the uint32_t numbers of those that wait to be asked for again */
	size_t in_flight;		/* the most bytes that the values asked for can have */
	size_t typical_len;
	uint64_t batches_done;
};

enum fetch_step { ASK_PART, ASK_IF_EMPTY, ASK_LENGTH, ASK_WHOLE };

struct fetch_note {
	uint32_t room;			/* the bytes asked for, or about to be; 0 at first */
	enum fetch_step step : 8;
	bool scanned, changed;
	uint8_t redirects, measurements;
};

struct loader {
	bool wanted, running;
	bool is_routine;		/* loads are repeated, so they go unreported */
	size_t scanning;		/* primaries */
	uint64_t last_batch;
	bool prunes;
	struct keymap seen;
	uint64_t loads_done;
	int64_t began_ms;
	int64_t covered_ms;		/* when the last load that is over began */
	uint64_t keys, other_types, long_keys;
};

/* Pings to every primary, and then the wait for all that was known when the last one answered. */
struct round {
	enum { ROUND_IDLE, ROUND_PINGING, ROUND_SETTLING } state;
	int64_t sent_ms;
	bool follows_load;		/* a load was over when the pings were sent */
	size_t unanswered;
	uint64_t last_batch, last_load;
};

struct session {
	const struct options *options;
	struct store *store;
	unsigned int db;		/* on the primaries */
	SSL_CTX *tls;
	char *password;

	int64_t now;			/* CLOCK_BOOTTIME */
	int64_t unix_offset;		/* this host's Unix time less that */

	struct primary *primaries;
	size_t primary_count, tracking;
	enum { ENDPOINT_NAME, ENDPOINT_IP, ENDPOINT_SEED } endpoints;	/* where nodes are dialled */
	struct resp_buf discovered;	/* the first server's CLUSTER NODES */
	uint16_t *owners;		/* for each slot, a primary's number; NULL until then */

	bool started;			/* the first round has been answered */
	bool vouched;
	struct fetcher fetcher;
	struct loader loader;
	struct round round;
};

static inline void expect_reply(const struct session *session, struct primary *primary,
				enum request_kind kind, uint32_t key)
{
	link_expect(&primary->link, (struct request){ kind, key, session->now });
}

#define ask(session, primary, kind, ...) \
	(resp_put_words(&(primary)->link.out, __VA_ARGS__, NULL), \
	 expect_reply(session, primary, kind, 0))

/* session.c */
int session_read_secrets(struct session *session);
/* Returns only after a problem. End the session then, or after reading its secrets. */
void session_run(struct session *session, const struct address *seed);
void session_end(struct session *session);

/* handshake.c */
int connect_to_seed(struct session *session, const struct address *seed);
int connect_to_cluster(struct session *session);
void disconnect(struct session *session);
int handshake_reply(struct session *session, struct primary *primary, enum request_kind kind,
		    const struct resp_value *reply);
int check_role(const struct primary *primary, const struct resp_value *hello);
/* The text of a reply to INFO or CLUSTER NODES. */
struct resp_str reply_text(const struct resp_value *reply);

/* round.c */
int round_advance(struct session *session);
/* When round_advance() next has work that no reply brings. */
int64_t round_due(const struct session *session);
int round_reply(struct session *session, struct primary *primary, const struct request *request,
		const struct resp_value *reply);

/* load.c */
int load_advance(struct session *session);
int load_reply(struct session *session, struct primary *primary, const struct resp_value *reply);
/* The number that @loads_done reaches once every load that is wanted by now is over. */
uint64_t load_horizon(const struct loader *loader);

/* fetch.c */
int fetch_later(struct session *session, struct resp_str key, bool scanned);
void fetch_advance(struct session *session);
int fetch_reply(struct session *session, struct primary *primary, const struct request *request,
		const struct resp_value *reply);
/* The number that @batches_done reaches once every key that is wanted by now is stored. */
uint64_t fetch_horizon(const struct fetcher *fetcher);

#endif
