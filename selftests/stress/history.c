// SPDX-License-Identifier: GPL-2.0
/*
 * A depth-first search over the orders that real time allows, as by Wing and Gong. It remembers the
 * positions that it has tried, and with few clients there are few of those for each call.
 */
#include "history.h"

#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct key_state {
	uint64_t value;		/* 0 if the key is missing */
	uint64_t version;
	uint64_t has_ttl;
};

struct position {
	uint32_t done[HISTORY_CLIENTS];
	struct key_state keys[HISTORY_KEYS];
};

struct search {
	const struct history *history;
	void *tried;
	struct position furthest;
	unsigned int furthest_depth;
};

/* Whether the reply describes @key. */
static bool describes(const struct call *call, const struct key_state *key)
{
	return key->version == call->version && key->has_ttl == call->has_ttl &&
	       !key->value == !call->version;
}

static bool stores(const struct call *call, struct key_state *key, uint64_t value, bool has_ttl)
{
	if (call->error || call->version == key->version)
		return false;
	*key = (struct key_state){ value, call->version, has_ttl };
	return describes(call, key);
}

static bool fails(const struct call *call, struct key_state *key, int error)
{
	return call->error == error && describes(call, key);
}

static bool renames(const struct call *call, struct key_state *key, struct key_state *target)
{
	if (!key->value)
		return call->error == ENOENT;
	if (call->kind == CALL_RENAME_NX && target->value)
		return call->error == EEXIST;
	if (!stores(call, target, key->value, key->has_ttl))
		return false;
	*key = (struct key_state){};
	return true;
}

/* Applies @call to @keys, and tells whether it would then have given its recorded reply. */
static bool apply(const struct call *call, struct key_state *keys)
{
	struct key_state *key = &keys[call->key];
	uint64_t old = key->value;

	if (call->error == ENOSPC || call->error == EFBIG)
		return true;

	switch (call->kind) {
	case CALL_GET:
		return call->seen == old && fails(call, key, old ? 0 : ENOENT);
	case CALL_GET_VALUE:
		return call->seen == old && call->error == (old ? 0 : ENOENT);
	case CALL_SET:
		return stores(call, key, call->value, false);
	case CALL_SET_NX:
		return old ? fails(call, key, EEXIST) : stores(call, key, call->value, false);
	case CALL_SWAP:
		return call->seen == old && stores(call, key, call->value, false);
	case CALL_SET_IF_VERSION:
		if (call->error)
			return fails(call, key, ECANCELED) && key->version != call->if_version;
		return key->version == call->if_version && stores(call, key, call->value, false);
	case CALL_TAKE:
		*key = (struct key_state){};
		return call->seen == old && call->error == (old ? 0 : ENOENT);
	case CALL_INCR:
		if (old >= HISTORY_COUNTER_END)
			return call->error == EILSEQ;
		return call->seen == old + 1 && stores(call, key, old + 1, key->has_ttl);
	case CALL_EXPIRE:
		return old ? stores(call, key, old, true) : fails(call, key, ENOENT);
	case CALL_PERSIST:
		if (key->has_ttl)
			return stores(call, key, old, false);
		return fails(call, key, old ? EALREADY : ENOENT);
	case CALL_RENAME:
	case CALL_RENAME_NX:
		return renames(call, key, &keys[call->target]);
	default:
		memset(keys, 0, HISTORY_KEYS * sizeof(*keys));
		return !call->error;
	}
}

static int compare_positions(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct position));
}

static bool tried_before(struct search *search, const struct position *at)
{
	struct position *copy;

	if (tfind(at, &search->tried, compare_positions))
		return true;
	copy = malloc(sizeof(*copy));
	if (!copy)
		abort();
	*copy = *at;
	if (!tsearch(copy, &search->tried, compare_positions))
		abort();
	return false; // NOLINT(clang-analyzer-unix.Malloc): the tree has it.
}

static const struct call *next_call(const struct history *history, const struct position *at,
				    unsigned int client)
{
	if (at->done[client] == history->length[client])
		return NULL;
	return &history->calls[client][at->done[client]];
}

static bool can_finish(struct search *search, const struct position *at, unsigned int depth)
{
	uint64_t first_end = UINT64_MAX;

	if (depth >= search->furthest_depth) {
		search->furthest_depth = depth;
		search->furthest = *at;
	}
	for (unsigned int client = 0; client < HISTORY_CLIENTS; client++) {
		const struct call *call = next_call(search->history, at, client);

		if (call && call->end < first_end)
			first_end = call->end;
	}
	if (first_end == UINT64_MAX)
		return true;
	if (tried_before(search, at))
		return false;

	for (unsigned int client = 0; client < HISTORY_CLIENTS; client++) {
		const struct call *call = next_call(search->history, at, client);
		struct position next = *at;

		if (!call || call->begin > first_end)
			continue;
		next.done[client]++;
		if (apply(call, next.keys) && can_finish(search, &next, depth + 1))
			return true;
	}
	return false;
}

static void print_call(const struct call *call, unsigned int client, bool stuck)
{
	static const char *const names[] = {
		"get", "get value", "set", "set nx", "swap", "set if version", "take", "incr",
		"expire", "persist", "rename", "rename nx", "flush",
	};

	printf("# %s client %u [%lu, %lu] %s key %u target %u value %lx if %lx", stuck ? ">" : " ",
	       client, call->begin, call->end, names[call->kind], call->key, call->target,
	       call->value, call->if_version);
	printf(": errno %d seen %lx version %lx ttl %d\n", call->error, call->seen, call->version,
	       call->has_ttl);
}

static void print_dead_end(const struct history *history, const struct position *at)
{
	for (unsigned int key = 0; key < HISTORY_KEYS; key++)
		printf("# key %u: value %lx version %lx ttl %lu\n", key, at->keys[key].value,
		       at->keys[key].version, at->keys[key].has_ttl);
	for (unsigned int client = 0; client < HISTORY_CLIENTS; client++) {
		unsigned int stuck = at->done[client];

		for (unsigned int i = stuck > 4 ? stuck - 4 : 0;
		     i < stuck + 2 && i < history->length[client]; i++)
			print_call(&history->calls[client][i], client, i == stuck);
	}
}

bool history_is_linearizable(const struct history *history, bool explain)
{
	struct search search = { .history = history };
	bool found = can_finish(&search, &(struct position){}, 0);

	if (!found && explain)
		print_dead_end(history, &search.furthest);
	tdestroy(search.tried, free);
	return found;
}

unsigned int history_overlaps(const struct history *history)
{
	struct position at = {};
	unsigned int overlaps = 0;
	uint64_t busy_until = 0;

	for (;;) {
		const struct call *first = NULL;
		unsigned int caller = 0;

		for (unsigned int client = 0; client < HISTORY_CLIENTS; client++) {
			const struct call *call = next_call(history, &at, client);

			if (call && (!first || call->begin < first->begin)) {
				first = call;
				caller = client;
			}
		}
		if (!first)
			return overlaps;
		at.done[caller]++;
		overlaps += first->begin < busy_until;
		if (first->end > busy_until)
			busy_until = first->end;
	}
}
