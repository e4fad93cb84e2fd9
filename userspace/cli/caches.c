// SPDX-License-Identifier: MIT
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/top/overview.h"
#include "cmdline/explain.h"
#include "util/escape.h"
#include "util/fail.h"
#include "caches.h"
#include "memory_limits.h"
#include "setting.h"
#include "verbs.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

static int control_error(const char *action, const char *name, int err)
{
	const char *why = explain(err);

	if (err == -EPERM || err == -EACCES)
		why = "that needs CAP_SYS_ADMIN; run this as root";
	else if (err == -ENXIO && !access(CLASS_DIR, F_OK))
		why = "/dev/kcache-control is not here; run this on the host";
	else if (err == -ENXIO || err == -ENOENT)
		why = explain_open(name, -ENOENT);
	else if (err == -EEXIST)
		why = "it exists; change it with kcache -c NAME config set";
	else if (err == -ENOSPC)
		why = "all caches together have reached total_memory_percent, and none may evict more";
	else if (err == -EMFILE)
		why = "there are 256 caches already";
	else if (err == -EBUSY)
		why = "it stays while the module is loaded; empty it with kcache flush --all";
	return fail("cannot %s %s: %s", action, quoted(name), why);
}

static int add_name(const char *name, void *arg)
{
	struct cache_names *caches = arg;

	snprintf(caches->names[caches->count], sizeof(*caches->names), "%s", name);
	return ++caches->count == CACHES_MAX;
}

int list_caches(struct cache_names *caches)
{
	int err;

	caches->count = 0;
	err = kcache_list(add_name, caches);
	if (err == -ENXIO)
		return fail("%s", access(NODE_DIR, F_OK) ? explain_open("default", -ENOENT) :
			    "there is no sysfs here to list the caches; their nodes are in " NODE_DIR);
	return err < 0 ? fail("cannot list the caches: %s", strerror(-err)) : EXIT_DONE;
}

bool read_cache_word(const char *cache, const char *file, char word[FORMAT_MAX])
{
	char path[PATH_MAX];
	FILE *stream;
	bool found;

	snprintf(path, sizeof(path), CLASS_DIR "/%s/%s", cache, file);
	stream = fopen(path, "re");
	if (!stream)
		return false;
	found = fscanf(stream, "%31s", word) == 1;
	fclose(stream);
	return found;
}

bool read_cache_number(const char *cache, const char *file, uint64_t *number)
{
	char word[FORMAT_MAX];

	return read_cache_word(cache, file, word) && !parse_u64(word, number);
}

int check_cache_name(const char *name)
{
	size_t len = strspn(name, NAME_CHARACTERS);

	if (len && len <= KCACHE_NAME_MAX && !name[len] && *name != '-' && *name != '.')
		return EXIT_DONE;
	return fail("%s is no name for a cache: use up to 63 letters, digits, '_', '-' and '.', and do not start with '-' or '.'",
		    quoted(name));
}

int create_cache(const char *name, const struct kcache_create_options *options)
{
	int err = kcache_create(name, options);

	return err ? control_error("create", name, err) : EXIT_DONE;
}

/* Creation answers a bad value with a bare EINVAL. Any cache can tell which it is. */
static int check_values(const struct kcache_create_options *options)
{
	struct kcache *judge;
	int status = EXIT_DONE;

	if (kcache_open(NULL, NULL, &judge))
		return EXIT_DONE;
	if ((options->maxmemory && check_setting(judge, "maxmemory", options->maxmemory)) ||
	    (options->policy && check_setting(judge, "maxmemory_policy", options->policy)))
		status = EXIT_ERROR;
	kcache_close(judge);
	return status;
}

static int run_create(struct call *call)
{
	struct kcache_create_options *options = KCACHE_CREATE_OPTIONS(
		.maxmemory = option(call, "maxmemory"), .policy = option(call, "policy"));

	if (option(call, "group"))
		options->mode = GROUP_MODE;
	for (size_t i = 0; i < call->option_count; i++)
		if (read_access(call->options[i].option->name, call->options[i].value.text,
				options) == EXIT_ERROR)
			return EXIT_ERROR;
	if (check_cache_name(call->args->text) || check_values(options) ||
	    create_cache(call->args->text, options))
		return EXIT_ERROR;
	warn_of_limits(promised_memory());
	return EXIT_DONE;
}

const struct verb create_verb = {
	.name = "create", .usage = "NAME", .min_args = 1, .max_args = 1,
	.summary = "Make a cache with its own node, limit and policy",
	.details = "This is for root. To have it after each boot, run kcache config save.",
	.example = "kcache create pages --maxmemory 256mb --policy allkeys-lru --group www-data",
	.options = OPTIONS(
		OPTION("maxmemory", "SIZE", "Its limit (10% of RAM)"),
		OPTION("policy", "POLICY", "What it evicts when full (disposable-adaptive)"),
		OPTION("owner", "USER", "Its node's owner (root)"),
		OPTION("group", "GROUP", "Its node's group (root)"),
		OPTION("mode", "MODE", "Its node's mode (0600, or 0660 with --group)")),
	.run = run_create,
};

static int run_destroy(struct call *call)
{
	const char *name = call->args->text;
	int err;

	if (check_cache_name(name))
		return EXIT_ERROR;
	err = kcache_destroy(name);
	return err ? control_error("destroy", name, err) : EXIT_DONE;
}

const struct verb destroy_verb = {
	.name = "destroy", .usage = "NAME", .min_args = 1, .max_args = 1,
	.summary = "Remove a cache with all its keys",
	.details = "This is for root. Its clients get an error from then on.",
	.example = "kcache destroy pages",
	.run = run_destroy,
};

static int list_long(bool json)
{
	static struct overview overview;

	if (read_overview(&overview))
		return EXIT_ERROR;
	if (json)
		print_overview_json(NULL, &overview);
	else
		draw_overview(NULL, &overview, false);
	return EXIT_DONE;
}

static int run_list(struct call *call)
{
	struct cache_names caches;

	if (call->option_count)
		return list_long(option(call, "json"));
	if (list_caches(&caches))
		return EXIT_ERROR;
	for (size_t i = 0; i < caches.count; i++)
		puts(caches.names[i]);
	return EXIT_DONE;
}

const struct verb list_verb = {
	.name = "list",
	.summary = "Print the names of the caches",
	.example = "for name in $(kcache list); do kcache -c \"$name\" config get maxmemory; done",
	.options = OPTIONS(OPTION("long", NULL, "With policy, memory, keys and hit ratio"),
			   OPTION("json", NULL, "As --long, in JSON")),
	.run = run_list,
};
