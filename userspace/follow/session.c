// SPDX-License-Identifier: MIT
/* A session's loop: wait, hand each reply to the part that asked, and let each part ask on. */
#include <stdlib.h>
#include <time.h>

#include "util/fail.h"
#include "util/password.h"
#include "session.h"

#define TICK_MS		1000
#define CLOCK_STEP_MS	50

static void read_clocks(struct session *session)
{
	struct timespec unix_time, boot_time;
	int64_t offset;

	clock_gettime(CLOCK_REALTIME, &unix_time);
	clock_gettime(CLOCK_BOOTTIME, &boot_time);
	session->now = boot_time.tv_sec * 1000LL + boot_time.tv_nsec / 1000000;
	offset = (unix_time.tv_sec - boot_time.tv_sec) * 1000LL +
		 (unix_time.tv_nsec - boot_time.tv_nsec) / 1000000;
	/* Only setting the clock moves it; a small difference is the time between the readings. */
	if (llabs(offset - session->unix_offset) > CLOCK_STEP_MS)
		session->unix_offset = offset;
}

/* Before the first load is wanted, it covers whatever is reported. */
static int take_push(struct session *session, const struct resp_value *push)
{
	const struct resp_value *keys;

	if (push->count != 2 || !resp_is(reply_text(resp_first(push)), "invalidate") ||
	    !session->started)
		return 0;
	keys = resp_next(resp_first(push));
	/* A flush, of this database or another. */
	if (keys->type == RESP_NULL)
		session->loader.wanted = true;
	for (const struct resp_value *key = resp_first(keys); key < resp_next(keys); key++) {
		if (key->type != RESP_BULK || key->str.len > KCACHE_KEY_MAX ||
		    !is_followed(session->options, key->str))
			continue;
		if (session->options->invalidate_only ? store_delete(session->store, key->str) :
							fetch_later(session, key->str, false))
			return -1;
	}
	return 0;
}

static int take_reply(struct session *session, struct primary *primary,
		      const struct request *request, const struct resp_value *reply)
{
	if (reply->type == RESP_PUSH)
		return take_push(session, reply);
	switch (request->kind) {
	case REQUEST_HELLO ... REQUEST_TRACKING:
		return handshake_reply(session, primary, request->kind, reply);
	case REQUEST_TIME ... REQUEST_PING:
		return round_reply(session, primary, request, reply);
	case REQUEST_SCAN:
		return load_reply(session, primary, reply);
	default:
		return fetch_reply(session, primary, request, reply);
	}
}

/* What came before a link broke is still read: it may be the reason. */
static int receive(struct session *session, struct primary *primary)
{
	int broken = link_receive(&primary->link, session->now), found;
	const struct resp_value *reply;
	struct request request = {};

	while ((found = link_next(&primary->link, &reply, &request)) > 0)
		if (take_reply(session, primary, &request, reply))
			return -1;
	if (found < 0 || store_flush(session->store))
		return -1;
	link_release(&primary->link, primary->held == HELD_VALUE ? primary->held_at : primary->link.parsed);
	primary->held_at = 0;
	return broken;
}

static int advance(struct session *session)
{
	if (session->discovered.len && !session->owners) {
		if (connect_to_cluster(session))
			return -1;
		read_clocks(session);
	}
	fetch_advance(session);
	if (load_advance(session) || round_advance(session))
		return -1;
	for (size_t i = 0; i < session->primary_count; i++)
		if (link_send(&session->primaries[i].link, session->now))
			return -1;
	return 0;
}

static int wait_and_receive(struct session *session)
{
	int64_t wait_ms = round_due(session) - session->now;
	struct pollfd sockets[PRIMARIES_MAX];
	int ready;

	for (size_t i = 0; i < session->primary_count; i++)
		sockets[i] = link_pollfd(&session->primaries[i].link);
	ready = poll(sockets, session->primary_count, wait_ms < 0 ? 0 : wait_ms < TICK_MS ? wait_ms : TICK_MS);
	read_clocks(session);
	if (ready <= 0)
		return store_check(session->store);
	for (size_t i = 0; i < session->primary_count; i++)
		if (sockets[i].revents && receive(session, &session->primaries[i]))
			return -1;
	return 0;
}

/* Read anew for each session, so that they can be replaced without a restart. */
int session_read_secrets(struct session *session)
{
	const struct options *options = session->options;

	if (options->password_file) {
		hold_complaints(true);
		session->password = read_password(options->password_file);
		hold_complaints(false);
		if (!session->password)
			return problem(PROBLEM_LASTING, "%s", last_complaint());
	}
	if (!options->url.tls)
		return 0;
	session->tls = tls_context(options->cacert, options->cert, options->key);
	return session->tls ? 0 : -1;
}

void session_run(struct session *session, const struct address *seed)
{
	session->fetcher.waiting.value_size = sizeof(struct fetch_note);
	session->fetcher.batch.value_size = sizeof(struct fetch_note);
	read_clocks(session);
	if (connect_to_seed(session, seed))
		return;
	/* The time that a name takes to resolve is not the server's silence. */
	read_clocks(session);
	while (!advance(session) && !wait_and_receive(session))
		;
}

void session_end(struct session *session)
{
	/* Writes that wait point into the links' input. The next load makes up for them. */
	session->store->op_count = 0;
	disconnect(session);
	SSL_CTX_free(session->tls);
	free(session->password);
	free(session->owners);
	resp_buf_free(&session->discovered);
	resp_buf_free(&session->fetcher.measured);
	keymap_clear(&session->fetcher.waiting);
	keymap_clear(&session->fetcher.batch);
	keymap_clear(&session->loader.seen);
}
