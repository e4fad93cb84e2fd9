// SPDX-License-Identifier: MIT
/* kcache-follow: one session after another, until the cache is promoted or the copy is made. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "cmdline/explain.h"
#include "cmdline/follow_verb.h"
#include "util/fail.h"
#include "util/random.h"
#include "session.h"

#define BACKOFF_MIN_MS		100
#define BACKOFF_PASSING_MS	5000
#define BACKOFF_LASTING_MS	60000
#define CHECK_MS		500
#define SEEDS_MAX		16

struct follower {
	struct options options;
	struct store store;
	/* The URL's address, then those of a cluster's primaries: any one leads to the rest. */
	struct address seeds[SEEDS_MAX];
	size_t seed_count, attempts;
	bool has_role, has_vouched;
	uint32_t backoff_ms;
	struct problem told;
};

static int take_role(struct follower *follower)
{
	int err = follower->has_role ? 0 : store_vouch(&follower->store, 0);

	if (err)
		return problem(PROBLEM_FINAL, "%s", err == -EBUSY ? "the cache already has a follower" :
								    explain(err));
	follower->has_role = true;
	return 0;
}

static void learn_from(struct follower *follower, const struct session *session)
{
	follower->has_vouched = true;
	follower->backoff_ms = BACKOFF_MIN_MS;
	follower->told.text[0] = '\0';
	follower->attempts = 0;
	follower->seed_count = 1;
	for (size_t i = 0; session->owners && i < session->primary_count && i + 1 < SEEDS_MAX; i++)
		follower->seeds[follower->seed_count++] = session->primaries[i].link.address;
}

/* A file that cannot be read is found before the cache is touched. */
static void run_session(struct follower *follower)
{
	struct session session = { .options = &follower->options, .store = &follower->store,
				   .db = follower->options.url.db };

	if (!session_read_secrets(&session) && !take_role(follower))
		session_run(&session, &follower->seeds[follower->attempts++ % follower->seed_count]);
	if (session.vouched)
		learn_from(follower, &session);
	session_end(&session);
}

/* Between half and all of the time, so that many hosts do not return to a primary at once. */
static int back_off(struct follower *follower)
{
	uint32_t most = last_problem.kind == PROBLEM_LASTING ? BACKOFF_LASTING_MS : BACKOFF_PASSING_MS;
	uint32_t ms = follower->backoff_ms < most ? follower->backoff_ms : most;

	follower->backoff_ms = 2 * ms;
	for (ms -= random_number() % (ms / 2); ms;) {
		uint32_t nap = ms < CHECK_MS ? ms : CHECK_MS;

		usleep(nap * 1000);
		ms -= nap;
		if (store_check(&follower->store))
			return -1;
	}
	return 0;
}

static int follow(struct follower *follower)
{
	do {
		run_session(follower);
		/* What has never worked is a mistake to correct, not an outage to sit out. */
		if (last_problem.kind >= (follower->has_vouched ? PROBLEM_FINAL : PROBLEM_LASTING))
			break;
		if (strcmp(follower->told.text, last_problem.text))
			complain("%s; trying again", last_problem.text);
		follower->told = last_problem;
	} while (!back_off(follower));

	complain("%s", last_problem.text);
	if (last_problem.kind == PROBLEM_LASTING && follower->has_role)
		complain("reads of the cache fail until a follower loads it, or until kcache promote");
	return last_problem.kind == PROBLEM_PROMOTED ? EXIT_DONE : EXIT_ERROR;
}

static enum problem_kind copy_database(struct follower *follower, unsigned int db)
{
	struct session session = { .options = &follower->options, .store = &follower->store, .db = db };

	if (!session_read_secrets(&session))
		session_run(&session, follower->seeds);
	/* The other databases come from the same server, with no new wait for a name's silent address. */
	if (session.primary_count && !session.owners)
		link_peer(&session.primaries->link, follower->seeds);
	session_end(&session);
	return last_problem.kind;
}

/* The cache takes no role, and nothing is tried twice: someone is waiting for the result. */
static int copy_once(struct follower *follower)
{
	enum problem_kind outcome;
	uint64_t before = 0, after = 0, missing;

	kcache_stat(follower->store.cache, "evicted_keys", &before);
	outcome = copy_database(follower, follower->options.url.db);
	while (follower->options.all_databases && outcome == PROBLEM_COPIED)
		outcome = copy_database(follower, ++follower->store.db);
	if (outcome != PROBLEM_COPIED && outcome != PROBLEM_NO_DATABASE)
		return fail("%s", last_problem.text);
	kcache_stat(follower->store.cache, "evicted_keys", &after);
	missing = after > before ? store_count_missing(&follower->store) : 0;
	if (missing)
		return fail("the server's keys do not fit: the cache evicted %" PRIu64 " of them; raise maxmemory, or copy less with --prefix",
			    missing);
	return EXIT_DONE;
}

/* There is nothing to save: the module ends the copy's freshness by itself. */
static void stop(int signal_number __attribute__((unused)))
{
	_exit(EXIT_DONE);
}

int run_follow(struct call *call)
{
	struct follower follower = { .seed_count = 1, .backoff_ms = BACKOFF_MIN_MS };
	int status = read_options(call, &follower.options);

	signal(SIGPIPE, SIG_IGN);
	if (!follower.options.once)
		signal(SIGTERM, stop);
	if (!status && !call_cache(call))
		status = EXIT_ERROR;
	if (!status) {
		follower.store.cache = call->cache;
		follower.store.db = kcache_db(call->cache);
		follower.store.options = &follower.options;
		follower.seeds[0] = follower.options.url.address;
		status = follower.options.once ? copy_once(&follower) : follow(&follower);
	}
	store_free(&follower.store);
	free(follower.options.prefixes);
	return status;
}

int main(int argc, char **argv)
{
	return run_verbs((const struct verb *const[]){ &follow_verb, NULL }, argc, argv);
}
