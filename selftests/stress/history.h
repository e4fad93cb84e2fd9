/* SPDX-License-Identifier: GPL-2.0 */
/* Recorded histories of calls on a few keys, and the search for an order that explains them. */
#ifndef STRESS_HISTORY_H
#define STRESS_HISTORY_H

#include <stdbool.h>
#include <stdint.h>

#define HISTORY_CLIENTS	4
#define HISTORY_KEYS	3
#define HISTORY_CALLS	1000

/* A value is known by a positive number. Those below this are stored in decimal. */
#define HISTORY_COUNTER_END	(1ULL << 40)

enum call_kind {
	CALL_GET,
	CALL_GET_VALUE,	/* reveals neither version nor TTL */
	CALL_SET,
	CALL_SET_NX,
	CALL_SWAP,
	CALL_SET_IF_VERSION,
	CALL_TAKE,
	CALL_INCR,
	CALL_EXPIRE,
	CALL_PERSIST,
	CALL_RENAME,
	CALL_RENAME_NX,
	CALL_FLUSH,
	CALL_KINDS
};

struct call {
	/* Ticks of a counter that all clients share. */
	uint64_t begin, end;
	enum call_kind kind;
	unsigned int key, target;
	uint64_t value, if_version;

	int error;
	uint64_t seen;	/* the value that came back, or 0 */
	uint64_t version;
	bool has_ttl;
};

struct history {
	unsigned int length[HISTORY_CLIENTS];
	struct call calls[HISTORY_CLIENTS][HISTORY_CALLS];
};

/* The keys start out missing. Prints the calls at which a history goes wrong, if @explain. */
bool history_is_linearizable(const struct history *history, bool explain);
/* How many calls began while another client's was under way. */
unsigned int history_overlaps(const struct history *history);

#endif
