// SPDX-License-Identifier: MIT
/*
 * Copying keys: the value of each, and then the question of its deadline. MULTI would tie
 * the two together, but a full primary refuses it. A write between them is reported like
 * any other, and in this order the deadline is never older than the value.
 *
 * Replies wait in the primary's memory, where too many would make it evict. So a value is
 * read by GETRANGE, whose reply has a known bound. One that fills its range is measured
 * by STRLEN and asked for again. A missing key gives an empty reply too, so that is checked
 * by BITPOS, whose search for a clear bit fails only in an empty value.
 */
#include <sys/param.h>

#include "session.h"

#define WINDOW_BYTES	(1U << 20)
#define GUESS_MIN	(1U << 10)
#define GUESS_MAX	(64U << 10)
/* A value that outgrows this many measurements is read whole, or it might never be. */
#define MEASUREMENTS_MAX 3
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
	note->changed |= !scanned;
	return 0;
}

uint64_t fetch_horizon(const struct fetcher *fetcher)
{
	return fetcher->batches_done + !!fetcher->batch.count + !!fetcher->waiting.count;
}

static struct fetch_note *note_of(const struct session *session, size_t number)
{
	return keymap_value(&session->fetcher.batch, number);
}

static void ask_for(struct session *session, struct primary *primary, size_t number, bool asking)
{
	struct resp_str key = keymap_key(&session->fetcher.batch, number);
	const struct fetch_note *note = note_of(session, number);
	struct resp_buf *out = &primary->link.out;

	if (asking)
		ask(session, primary, REQUEST_ASKING, "ASKING");
	if (note->step == ASK_LENGTH) {
		resp_put_command(out, 2, (struct resp_str[]){ { "STRLEN", strlen("STRLEN") }, key });
		expect_reply(session, primary, REQUEST_LENGTH, number);
		return;
	}
	if (note->step == ASK_PART) {
		resp_put_literal(out, "*4\r\n$8\r\nGETRANGE\r\n");
		resp_put_bulk(out, key.ptr, key.len);
		resp_put_literal(out, "$1\r\n0\r\n");
		resp_put_decimal(out, note->room - 1);
	} else if (note->step == ASK_IF_EMPTY) {
		resp_put_command(out, 3, (struct resp_str[]){ { "BITPOS", strlen("BITPOS") }, key, { "0", 1 } });
	} else {
		resp_put_command(out, 2, (struct resp_str[]){ { "GET", strlen("GET") }, key });
	}
	expect_reply(session, primary, note->step == ASK_IF_EMPTY ? REQUEST_EMPTINESS : REQUEST_VALUE, number);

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

/* Returns whether the window had room. A value that is larger than the window goes alone. */
static bool try_to_ask(struct session *session, size_t number, uint32_t room)
{
	struct fetcher *fetcher = &session->fetcher;
	size_t owner = 0;

	if (fetcher->in_flight && fetcher->in_flight + room > WINDOW_BYTES)
		return false;
	fetcher->in_flight += room;
	note_of(session, number)->room = room;
	if (session->owners)
		owner = session->owners[cluster_slot(keymap_key(&fetcher->batch, number))];
	ask_for(session, &session->primaries[owner], number, false);
	return true;
}

void fetch_advance(struct session *session)
{
	struct fetcher *fetcher = &session->fetcher;
	uint32_t guess = MIN(MAX(fetcher->typical_len * 5 / 4, GUESS_MIN), GUESS_MAX);
	const uint32_t *measured = (const void *)fetcher->measured.data;
	size_t count = fetcher->measured.len / sizeof(*measured), taken = 0;

	if (fetcher->answered == fetcher->batch.count)
		next_batch(fetcher);
	while (taken < count && try_to_ask(session, measured[taken], note_of(session, measured[taken])->room))
		taken++;
	resp_buf_consume(&fetcher->measured, taken * sizeof(*measured));
	while (taken == count && fetcher->asked < fetcher->batch.count &&
	       try_to_ask(session, fetcher->asked, guess))
		fetcher->asked++;
}

static bool is_at(const struct primary *primary, const char *host, uint16_t port)
{
	return primary->node.address.port == port &&
	       (!strcmp(primary->node.address.host, host) || !strcmp(primary->node.hostname, host));
}

static int follow_redirect(struct session *session, const struct primary *from, size_t number)
{
	struct fetch_note *note = note_of(session, number);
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

/* A key for which BITPOS is refused is measured instead. */
static int hold_error(struct session *session, struct primary *primary, const struct request *request,
		      struct resp_str error)
{
	if (error_is(error, "WRONGTYPE")) {
		session->loader.other_types += note_of(session, request->key)->scanned;
		primary->held = HELD_ABSENCE;
	} else if (session->owners && cluster_redirect(error, &primary->redirect)) {
		primary->held = HELD_REDIRECT;
	} else if (request->kind != REQUEST_EMPTINESS) {
		return refusal(primary->link.name, "to read a key", error);
	}
	return 0;
}

static int hold_value(struct session *session, struct primary *primary, const struct resp_value *reply)
{
	struct fetcher *fetcher = &session->fetcher;
	size_t faded = fetcher->typical_len * 15 / 16;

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

static void finish_key(struct session *session, size_t number)
{
	session->fetcher.answered++;
	session->fetcher.in_flight -= note_of(session, number)->room;
}

/* A single copy leaves alone a key of the cache's own, whose name has another type there. */
static int settle_absent(struct session *session, size_t number)
{
	finish_key(session, number);
	if (session->options->once && !note_of(session, number)->changed)
		return 0;
	return store_delete(session->store, keymap_key(&session->fetcher.batch, number));
}

static int settle_length(struct session *session, uint32_t number, int64_t len)
{
	struct fetch_note *note = note_of(session, number);
	struct fetcher *fetcher = &session->fetcher;

	len = MIN(MAX(len, 0), KCACHE_VALUE_MAX);
	fetcher->in_flight -= note->room;
	/* It may still be growing. */
	note->room = MAX(len + len / 16, GUESS_MIN);
	note->step = !len || ++note->measurements == MEASUREMENTS_MAX ? ASK_WHOLE : ASK_PART;
	resp_put_raw(&fetcher->measured, &number, sizeof(number));
	return fetcher->measured.failed ? no_memory() : 0;
}

static int ask_again(struct session *session, struct primary *primary, size_t number,
		     enum fetch_step step)
{
	note_of(session, number)->step = step;
	ask_for(session, primary, number, false);
	return 0;
}

static int settle(struct session *session, struct primary *primary, const struct request *request,
		  const struct resp_value *reply)
{
	struct fetch_note *note = note_of(session, request->key);
	int held = primary->held;
	struct resp_str value = { "", 0 };

	primary->held = HELD_NOTHING;
	if (held == HELD_REDIRECT)
		return follow_redirect(session, primary, request->key);
	if (held == HELD_ABSENCE)
		return settle_absent(session, request->key);
	if (reply->type != RESP_INTEGER)
		return bad_reply(primary->link.name);
	if (request->kind == REQUEST_LENGTH)
		return settle_length(session, request->key, reply->integer);
	if (reply->integer < -1)
		return settle_absent(session, request->key);
	if (held == HELD_VALUE)
		value = (struct resp_str){ primary->link.in.data + primary->held_at, primary->held_len };
	if (note->step == ASK_PART && !value.len)
		return ask_again(session, primary, request->key, ASK_IF_EMPTY);
	if (held == HELD_NOTHING || (note->step == ASK_PART && value.len >= note->room))
		return ask_again(session, primary, request->key, ASK_LENGTH);
	finish_key(session, request->key);
	session->loader.keys += note->scanned;
	return store_set(session->store, keymap_key(&session->fetcher.batch, request->key), value,
			 local_deadline(session, primary, request, reply->integer));
}

int fetch_reply(struct session *session, struct primary *primary, const struct request *request,
		const struct resp_value *reply)
{
	bool failed = reply->type == RESP_ERROR;

	if (request->kind == REQUEST_ASKING)
		return failed ? refusal(primary->link.name, "ASKING", reply->str) : 0;
	if (failed && hold_error(session, primary, request, reply->str))
		return -1;
	if (request->kind == REQUEST_VALUE)
		return failed ? 0 : hold_value(session, primary, reply);
	if (request->kind != REQUEST_EMPTINESS)
		return settle(session, primary, request, reply);
	if (reply->type == RESP_INTEGER && reply->integer == -1)
		primary->held = HELD_EMPTY;
	return 0;
}
