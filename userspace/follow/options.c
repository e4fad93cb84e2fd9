// SPDX-License-Identifier: MIT
#include <kcache.h>
#include <stdlib.h>

#include "util/fail.h"
#include "options.h"

#define MAX_STALE_MS		10000
#define MAX_STALE_MIN_MS	100

bool is_followed(const struct options *options, struct resp_str key)
{
	for (size_t i = 0; i < options->prefix_count; i++) {
		struct resp_str prefix = options->prefixes[i];

		if (!prefix.len || (prefix.len <= key.len && !memcmp(key.ptr, prefix.ptr, prefix.len)))
			return true;
	}
	return false;
}

static int compare_prefixes(const void *one, const void *other)
{
	return strcmp(((const struct resp_str *)one)->ptr, ((const struct resp_str *)other)->ptr);
}

/* Redis refuses prefixes that overlap. */
static int read_prefixes(const struct call *call, struct options *options)
{
	struct resp_str *prefixes = calloc(call->option_count + 1, sizeof(*prefixes));
	size_t count = 0;

	if (!prefixes)
		return fail("out of memory");
	options->prefixes = prefixes;
	for (size_t i = 0; i < call->option_count; i++) {
		const struct given_option *given = &call->options[i];

		if (strcmp(given->option->name, "prefix"))
			continue;
		if (given->value.len > KCACHE_KEY_MAX)
			return fail("--prefix is longer than a key can be");
		prefixes[count++] = (struct resp_str){ given->value.text, given->value.len };
	}
	if (!count)
		prefixes[count++].ptr = "";
	qsort(prefixes, count, sizeof(*prefixes), compare_prefixes);
	for (size_t i = 0; i < count; i++)
		if (!is_followed(options, prefixes[i]))
			prefixes[options->prefix_count++] = prefixes[i];
	return EXIT_DONE;
}

static int read_max_stale(const struct call *call, int64_t *ms)
{
	if (!strcasecmp(option(call, "max-stale") ?: "", "off")) {
		*ms = KCACHE_NO_TTL;
		return EXIT_DONE;
	}
	*ms = MAX_STALE_MS;
	return duration_option(call, "max-stale", MAX_STALE_MIN_MS, ms);
}

int read_options(const struct call *call, struct options *options)
{
	const char *error;

	*options = (struct options){
		.invalidate_only = option(call, "invalidate-only"),
		.once = option(call, "once"),
		.password_file = option(call, "password-file"),
		.cacert = option(call, "cacert"),
		.cert = option(call, "cert"),
		.key = option(call, "key"),
	};
	error = parse_url(call->args[0].text, &options->url);
	if (error)
		return fail("%s", error);
	if (options->once && (options->invalidate_only || option(call, "max-stale")))
		return fail("--once excludes --invalidate-only and --max-stale, which are for a follower that stays");
	options->all_databases = options->once && !options->url.names_db && !call->db_given;
	if (!options->url.tls && (options->cacert || options->cert || options->key))
		return fail("--cacert, --cert and --key are for TLS, which needs a rediss:// URL");
	if (options->key && !options->cert)
		return fail("--key needs --cert");
	return read_max_stale(call, &options->max_stale_ms) ?: read_prefixes(call, options);
}
