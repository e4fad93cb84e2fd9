// SPDX-License-Identifier: MIT
/* The verbs that begin and end a cache's life as a replica. */
#include "explain.h"
#include "fail.h"
#include "follow.h"

const struct verb follow_verb = {
	.name = "follow",
	.usage = "redis[s]://[USER@]HOST[:PORT][/DB]",
	.summary = "Keep a copy of a Redis or Valkey primary's string keys, until promoted",
	.details = "The cache becomes a read-only replica, and loses the keys that the primary lacks.\n"
		   "The URL names the primary's database, and -n the cache's.",
	.example = "kcache follow redis://db.example.com --prefix config:\n"
		   "kcache follow rediss://app@db.example.com:6380 --password-file /etc/kcache/password",
	.options = OPTIONS(
		OPTION("prefix", "P", "Follow only the keys that start with P; may be repeated",
		       .repeats = true),
		OPTION("invalidate-only", NULL, "Copy nothing; delete the keys that change"),
		OPTION("max-stale", "T", "Fail reads once the copy is T behind, or off (10s)"),
		OPTION("password-file", "FILE", "Read the password from FILE"),
		OPTION("cacert", "FILE", "Trust these authorities, not the system's"),
		OPTION("cert", "FILE", "Present this client certificate"),
		OPTION("key", "FILE", "Its private key, unless that is in the same file")),
	.min_args = 1,
	.max_args = 1,
	.run = run_follow,
};

static int run_promote(struct call *call)
{
	int err;

	if (!call_cache(call))
		return EXIT_ERROR;
	err = kcache_promote(call->cache);
	return err ? fail("%s", explain(err)) : EXIT_DONE;
}

const struct verb promote_verb = {
	.name = "promote",
	.summary = "Make a replica a primary, with the keys that it has",
	.details = "Writes, reads and expiry resume, and its follower exits.",
	.example = "kcache promote",
	.run = run_promote,
};
