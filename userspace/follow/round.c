// SPDX-License-Identifier: MIT
/*
 * Freshness. Once every primary has answered its pings, and all news up to then is applied,
 * the copy holds each write that was acknowledged before the first were sent: that is what
 * is vouched for.
 *
 * A primary sends its news once in each turn of its event loop. With I/O threads, Redis 8
 * and Valkey acknowledge a write before that, and may answer a later ping in the same turn.
 * Valkey also runs commands after a turn's news has left, so that theirs comes only late in
 * the next. Each round trip takes a turn of its own, so the third reply is behind the news.
 *
 * SWAPDB is no news at all. Where its calls cannot be counted, only a load shows it, so
 * nothing later than the start of the last load is vouched for, and loads are repeated.
 */
#include <sys/param.h>

#include "util/clock.h"
#include "util/fail.h"
#include "util/number.h"
#include "session.h"

#define PINGS			3
#define INTERVAL_MS		1000
#define ROUNDS_PER_MAX_STALE	5
#define LOADS_PER_MAX_STALE	2

int64_t round_due(const struct session *session)
{
	int64_t interval = session->options->max_stale_ms / ROUNDS_PER_MAX_STALE;

	if (session->round.state != ROUND_IDLE || session->tracking < session->primary_count)
		return INT64_MAX;
	if (!session->started || session->options->once)
		return session->now;
	return session->round.sent_ms + (interval > 0 && interval < INTERVAL_MS ? interval : INTERVAL_MS);
}

static bool relies_on_loads(const struct session *session)
{
	return session->primaries->hides_swaps && !session->options->once &&
	       session->options->max_stale_ms != KCACHE_NO_TTL;
}

static void repeat_load_if_due(struct session *session)
{
	struct loader *loader = &session->loader;

	if (relies_on_loads(session) && !loader->running && !loader->wanted &&
	    session->now - loader->began_ms >= session->options->max_stale_ms / LOADS_PER_MAX_STALE)
		loader->wanted = loader->is_routine = true;
}

static void begin(struct session *session)
{
	repeat_load_if_due(session);
	session->round = (struct round){ .state = ROUND_PINGING, .sent_ms = session->now,
					 .follows_load = session->loader.loads_done,
					 .unanswered = session->primary_count };
	for (size_t i = 0; i < session->primary_count; i++) {
		struct primary *primary = &session->primaries[i];

		if (primary->tells_deadlines && !session->options->invalidate_only)
			ask(session, primary, REQUEST_TIME, "TIME");
		if (session->owners)
			ask(session, primary, REQUEST_NODES, "CLUSTER", "NODES");
		else if (!primary->hides_swaps)
			ask(session, primary, REQUEST_SWAPS, "INFO", "commandstats");
		/* As the first ping, this also tells whether the server is still a primary. */
		ask(session, primary, REQUEST_ROLE, "HELLO", "3");
		primary->pings = 0;
	}
}

static int vouch(struct session *session)
{
	int64_t ms = session->options->max_stale_ms, as_of = session->round.sent_ms;
	int err;

	session->round.state = ROUND_IDLE;
	if (session->options->once)
		return session->round.follows_load ? problem(PROBLEM_COPIED, "the copy is made") : 0;
	if (relies_on_loads(session))
		as_of = MIN(as_of, session->loader.covered_ms);
	if (ms != KCACHE_NO_TTL) {
		ms -= clock_ms(CLOCK_BOOTTIME) + 1 - as_of;
		if (ms <= 0)
			return 0;
	}
	err = store_vouch(session->store, ms);
	if (err)
		return cache_problem(err);
	session->vouched = true;
	session->store->was_empty = false;
	return 0;
}

int round_advance(struct session *session)
{
	struct round *round = &session->round;

	if (round->state == ROUND_SETTLING && session->fetcher.batches_done >= round->last_batch &&
	    session->loader.loads_done >= round->last_load && vouch(session))
		return -1;
	if (session->now >= round_due(session))
		begin(session);
	return 0;
}

static void all_answered(struct session *session)
{
	if (!session->started)
		session->loader.wanted = true;
	session->started = true;
	session->round.state = ROUND_SETTLING;
	session->round.last_batch = fetch_horizon(&session->fetcher);
	session->round.last_load = load_horizon(&session->loader);
}

/*
 * The primary read its clock between question and answer. If this host's clock could be
 * the same, deadlines are copied exactly; if not, they are moved, and rather early than late.
 */
static int compare_clocks(struct session *session, struct primary *primary, int64_t sent_ms,
			  const struct resp_value *reply)
{
	int64_t seconds, microseconds, unix_ms, least, most;

	if (reply->type == RESP_ERROR) {
		primary->tells_deadlines = false;
		return 0;
	}
	if (reply->type != RESP_ARRAY || reply->count != 2 || reply->span != 3 ||
	    !resp_to_int(reply_text(reply + 1), &seconds) || seconds < 0 || seconds > INT64_MAX / 4000 ||
	    !resp_to_int(reply_text(reply + 2), &microseconds))
		return bad_reply(primary->link.name);
	unix_ms = seconds * 1000 + microseconds / 1000 % 1000;
	least = unix_ms - clock_ms(CLOCK_BOOTTIME) - ROUNDING_MS;
	most = unix_ms - sent_ms + ROUNDING_MS;
	if (primary->clock_offset < least || primary->clock_offset > most)
		primary->clock_offset = session->unix_offset >= least && session->unix_offset <= most ?
					session->unix_offset : most;
	return 0;
}

static void explain_hidden_swaps(const struct session *session, const struct primary *primary)
{
	const struct options *options = session->options;
	char period[FORMAT_MAX];

	if (relies_on_loads(session))
		complain("%s refuses INFO, which would show a SWAPDB, so all keys are %s every %s; grant +info to end that",
			 primary->link.name, options->invalidate_only ? "deleted" : "loaded again",
			 format_duration(period, options->max_stale_ms / LOADS_PER_MAX_STALE));
	else if (!options->once)
		complain("%s refuses INFO, so a SWAPDB there would go unnoticed", primary->link.name);
}

/* SWAPDB changes every key and reports none. Only the count of its calls shows it. */
static int count_swaps(struct session *session, struct primary *primary,
		       const struct resp_value *reply)
{
	struct resp_str text = reply_text(reply);
	int64_t swaps = 0;

	if (reply->type == RESP_ERROR) {
		if (!error_is(reply->str, "NOPERM") && !error_is(reply->str, "ERR"))
			return refusal(primary->link.name, "INFO", reply->str);
		primary->hides_swaps = true;
		explain_hidden_swaps(session, primary);
		return 0;
	}
	while (text.len) {
		struct resp_str line = resp_cut(&text, '\n');

		if (resp_is(resp_cut(&line, '='), "cmdstat_swapdb:calls"))
			resp_to_int(resp_cut(&line, ','), &swaps);
	}
	if (swaps != primary->swaps && session->started)
		session->loader.wanted = true;
	primary->swaps = swaps;
	return 0;
}

static bool is_linked(const struct session *session, const struct node *node)
{
	for (size_t i = 0; i < session->primary_count; i++)
		if (!memcmp(session->primaries[i].node.id, node->id, sizeof(node->id)))
			return true;
	return false;
}

static int check_nodes(struct session *session, struct primary *primary,
		       const struct resp_value *reply)
{
	struct resp_str text = reply_text(reply);
	struct node node;
	int found;

	if (reply->type == RESP_ERROR)
		return refusal(primary->link.name, "CLUSTER NODES", reply->str);
	while ((found = cluster_next_primary(&text, &node, NULL, 0)))
		if (found < 0 || !is_linked(session, &node))
			return problem(PROBLEM_PASSING, "the cluster has a new primary");
	return 0;
}

int round_reply(struct session *session, struct primary *primary, const struct request *request,
		const struct resp_value *reply)
{
	if (request->kind == REQUEST_TIME)
		return compare_clocks(session, primary, request->sent_ms, reply);
	if (request->kind == REQUEST_SWAPS)
		return count_swaps(session, primary, reply);
	if (request->kind == REQUEST_NODES)
		return check_nodes(session, primary, reply);
	/* A server that is busy with a script holds its news back. It answers HELLO, but not PING. */
	if (reply->type == RESP_ERROR)
		return refusal(primary->link.name, request->kind == REQUEST_ROLE ? "HELLO" : "PING",
			       reply->str);
	if (request->kind == REQUEST_ROLE && check_role(primary, reply))
		return -1;
	if (++primary->pings < PINGS)
		ask(session, primary, REQUEST_PING, "PING");
	else if (!--session->round.unanswered)
		all_answered(session);
	return 0;
}
