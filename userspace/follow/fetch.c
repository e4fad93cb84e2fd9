// SPDX-License-Identifier: MIT
/*
 * Copying keys: a GET for each, and then the question of its deadline. MULTI would tie
 * the two together, but a full primary refuses it. A write between them is reported like
 * any other, and in this order the deadline is never older than the value.
 */
#include "session.h"

/* Replies wait in the primary's memory, where too many would make it evict. */
#define WINDOW_BYTES	(4U << 20)
#define WINDOW_KEYS	1024
#define FIRST_GUESS	(256U << 10)
#define REDIRECTS_MAX	32

int fetch_later(struct session *session, struct resp_str key, bool scanned)
{
	struct loader *loader = &session->loader;
	ssize_t number = keymap_add(&session->fetcher.waiting, key);
	struct fetch_note *note;

	if (number < 0 || (loader->running && loader->prunes && keymap_add(&loader->seen, key) < 0))
		return no_memory();
	note = keymap_value(&session->fetcher.waiting, number);
	note->scanned |= scanned;
	return 0;
}

uint64_t fetch_horizon(const struct fetcher *fetcher)
{
	return fetcher->batches_done + !!fetcher->batch.count + !!fetcher->waiting.count;
}

static void ask_for(struct session *session, struct primary *primary, size_t number, bool asking)
{
	struct resp_str key = keymap_key(&session->fetcher.batch, number);
	struct resp_buf *out = &primary->link.out;

	if (asking)
		ask(session, primary, REQUEST_ASKING, "ASKING");
	resp_put_literal(out, "*2\r\n$3\r\nGET\r\n");
	resp_put_bulk(out, key.ptr, key.len);
	expect_reply(session, primary, REQUEST_VALUE, number);

	if (asking)
		ask(session, primary, REQUEST_ASKING, "ASKING");
	if (primary->tells_deadlines)
		resp_put_literal(out, "*2\r\n$11\r\nPEXPIRETIME\r\n");
	else
		resp_put_literal(out, "*2\r\n$4\r\nPTTL\r\n");
	resp_put_bulk(out, key.ptr, key.len);
	expect_reply(session, primary, primary->tells_deadlines ? REQUEST_DEADLINE : REQUEST_TTL, number);
}

static void next_batch(struct fetcher *fetcher)
{
	struct keymap finished = fetcher->batch;

	fetcher->batches_done += !!finished.count;
	keymap_clear(&finished);
	fetcher->batch = fetcher->waiting;
	fetcher->waiting = finished;
	fetcher->asked = 0;
	fetcher->answered = 0;
}

void fetch_advance(struct session *session)
{
	struct fetcher *fetcher = &session->fetcher;
	size_t window = 1 + WINDOW_BYTES / (fetcher->typical_len ?: FIRST_GUESS);

	if (fetcher->answered == fetcher->batch.count)
		next_batch(fetcher);
	if (window > WINDOW_KEYS)
		window = WINDOW_KEYS;
	while (fetcher->asked < fetcher->batch.count && fetcher->asked - fetcher->answered < window) {
		size_t number = fetcher->asked++, owner = 0;

		if (session->owners)
			owner = session->owners[cluster_slot(keymap_key(&fetcher->batch, number))];
		ask_for(session, &session->primaries[owner], number, false);
	}
}

static bool is_at(const struct primary *primary, const char *host, uint16_t port)
{
	return primary->node.address.port == port &&
	       (!strcmp(primary->node.address.host, host) || !strcmp(primary->node.hostname, host));
}

static int follow_redirect(struct session *session, const struct primary *from, size_t number)
{
	struct fetch_note *note = keymap_value(&session->fetcher.batch, number);
	const struct redirect *redirect = &from->redirect;
	const char *host = *redirect->to.host ? redirect->to.host : from->node.address.host;

	if (++note->redirects > REDIRECTS_MAX)
		return problem(PROBLEM_PASSING, "the cluster's primaries disagree on slot %u",
			       redirect->slot);
	for (size_t i = 0; i < session->primary_count; i++) {
		if (!is_at(&session->primaries[i], host, redirect->to.port))
			continue;
		if (!redirect->asking)
			session->owners[redirect->slot] = i;
		ask_for(session, &session->primaries[i], number, redirect->asking);
		return 0;
	}
	return problem(PROBLEM_PASSING, "the cluster has a new primary");
}

static int hold_error(struct session *session, struct primary *primary, size_t number,
		      struct resp_str error)
{
	const struct fetch_note *note = keymap_value(&session->fetcher.batch, number);

	if (error_is(error, "WRONGTYPE")) {
		session->loader.other_types += note->scanned;
		primary->held = HELD_ABSENCE;
	} else if (session->owners && cluster_redirect(error, &primary->redirect)) {
		primary->held = HELD_REDIRECT;
	} else {
		return refusal(primary->link.name, "to read a key", error);
	}
	return 0;
}

static int hold_value(struct session *session, struct primary *primary, const struct resp_value *reply)
{
	struct fetcher *fetcher = &session->fetcher;
	size_t faded = (fetcher->typical_len ?: FIRST_GUESS) * 15 / 16 + 1;

	if (reply->type == RESP_NULL) {
		primary->held = HELD_ABSENCE;
	} else if (reply->type == RESP_BULK) {
		primary->held = HELD_VALUE;
		primary->held_at = reply->str.ptr - primary->link.in.data;
		primary->held_len = reply->str.len;
	} else {
		return bad_reply(primary->link.name);
	}
	fetcher->typical_len = primary->held == HELD_VALUE && primary->held_len > faded ?
			       primary->held_len : faded;
	return 0;
}

/* In this host's Unix time. A TTL counts from the question, so that it is never late. */
static int64_t local_deadline(const struct session *session, const struct primary *primary,
			      const struct request *request, int64_t answer)
{
	int64_t deadline = answer < KCACHE_TTL_MAX ? answer : KCACHE_TTL_MAX;

	if (answer == -1)
		return KCACHE_NO_TTL;
	deadline += request->kind == REQUEST_TTL ? request->sent_ms : -primary->clock_offset;
	deadline += session->unix_offset;
	return deadline > 0 ? deadline : 1;
}

static int settle(struct session *session, struct primary *primary, const struct request *request,
		  const struct resp_value *reply)
{
	const struct fetch_note *note = keymap_value(&session->fetcher.batch, request->key);
	struct resp_str key = keymap_key(&session->fetcher.batch, request->key), value;
	int held = primary->held;

	primary->held = HELD_NOTHING;
	if (held == HELD_REDIRECT)
		return follow_redirect(session, primary, request->key);
	if (reply->type != RESP_INTEGER)
		return bad_reply(primary->link.name);
	session->fetcher.answered++;
	if (held != HELD_VALUE || reply->integer < -1)
		return store_delete(session->store, key);
	session->loader.keys += note->scanned;
	value = (struct resp_str){ primary->link.in.data + primary->held_at, primary->held_len };
	return store_set(session->store, key, value,
			 local_deadline(session, primary, request, reply->integer));
}

int fetch_reply(struct session *session, struct primary *primary, const struct request *request,
		const struct resp_value *reply)
{
	bool failed = reply->type == RESP_ERROR;

	if (request->kind == REQUEST_ASKING)
		return failed ? refusal(primary->link.name, "ASKING", reply->str) : 0;
	if (failed && hold_error(session, primary, request->key, reply->str))
		return -1;
	if (request->kind == REQUEST_VALUE)
		return failed ? 0 : hold_value(session, primary, reply);
	return settle(session, primary, request, reply);
}
