// SPDX-License-Identifier: MIT
/* kcache config load: the whole file is checked and made into a plan before anything changes. */
#include <stdlib.h>
#include <strings.h>

#include "cli/caches.h"
#include "cli/memory_limits.h"
#include "cli/setting.h"
#include "cmdline/explain.h"
#include "util/escape.h"
#include "util/fail.h"
#include "util/number.h"
#include "config.h"

#define SETTINGS_MAX	64
#define MISTAKES_MAX	20

struct planned_cache {
	const char *name;
	bool exists, in_file;
	struct kcache_create_options access;
	size_t count;
	struct figure settings[SETTINGS_MAX];
};

struct plan {
	struct cache_names running;
	size_t count;
	struct planned_cache caches[CACHES_MAX];
};

static struct planned_cache *add_cache(struct plan *plan, const char *name)
{
	struct planned_cache *cache = &plan->caches[plan->count++];

	cache->name = name;
	cache->access = SAME_ACCESS;
	return cache;
}

static struct planned_cache *plan_cache(struct plan *plan, const char *name)
{
	struct planned_cache *alike = NULL;

	for (size_t i = 0; i < plan->count; i++) {
		if (!strcmp(plan->caches[i].name, name))
			return &plan->caches[i];
		if (!strcasecmp(plan->caches[i].name, name))
			alike = &plan->caches[i];
	}
	if (check_cache_name(name))
		return NULL;
	if (alike && !strcmp(alike->name, "default"))
		return alike;
	if (alike) {
		complain("[%s] differs from the cache %s only in letter case; spell both the same",
			 name, alike->name);
		return NULL;
	}
	if (plan->count == CACHES_MAX) {
		complain("there can be no more than %d caches", CACHES_MAX);
		return NULL;
	}
	return add_cache(plan, name);
}

static struct figure *planned(struct planned_cache *cache, const char *name)
{
	for (size_t i = 0; i < cache->count; i++)
		if (!strcmp(cache->settings[i].name, name))
			return &cache->settings[i];
	return NULL;
}

/* The last line for a setting wins, as in redis.conf; an earlier one never takes effect. */
static int plan_setting(struct planned_cache *cache, const char *name, const char *value)
{
	int status = read_access(name, value, &cache->access);
	struct figure *setting = planned(cache, name);

	cache->in_file = true;
	if (status != EXIT_NO)
		return status;
	if (!setting && cache->count == SETTINGS_MAX)
		return fail("too many settings for one cache");
	*(setting ?: &cache->settings[cache->count++]) = (struct figure){ name, value };
	return EXIT_DONE;
}

static bool is_setting(struct kcache *judge, const char *name)
{
	struct report settings;

	return read_settings(judge, &settings) || figure_text(&settings, name);
}

/* *@cache is that of the current section, or NULL if that was refused. */
static int plan_line(struct plan *plan, struct kcache *judge, const struct conf_line *line,
		     struct planned_cache **cache)
{
	if (line->error && line->first_word && !is_setting(judge, line->first_word))
		return unknown_setting(judge, line->first_word);
	if (line->error)
		return fail("%s", line->error);
	if (line->section) {
		*cache = plan_cache(plan, line->section);
		if (!*cache)
			return EXIT_ERROR;
		(*cache)->in_file = true;
	} else if (line->name) {
		if (check_setting(judge, line->name, line->value))
			return EXIT_ERROR;
		if (*cache)
			return plan_setting(*cache, line->name, line->value);
	}
	return EXIT_DONE;
}

static int make_plan(struct plan *plan, const char *path, const struct conf_file *file)
{
	struct kcache *judge = open_cache("default", NULL);
	struct planned_cache *cache;
	int mistakes = 0;

	if (!judge || list_caches(&plan->running)) {
		kcache_close(judge);
		return EXIT_ERROR;
	}
	for (size_t i = 0; i < plan->running.count; i++)
		add_cache(plan, plan->running.names[i])->exists = true;
	cache = plan_cache(plan, "default");
	for (size_t i = 0; i < file->count && mistakes <= MISTAKES_MAX; i++) {
		int status;

		hold_complaints(true);
		status = plan_line(plan, judge, &file->lines[i], &cache);
		hold_complaints(false);
		if (status && ++mistakes > MISTAKES_MAX)
			complain("%s: stopped after %d mistakes; there are more from line %zu on", path,
				 MISTAKES_MAX, i + 1);
		else if (status)
			complain("%s: line %zu: %s", path, i + 1, last_complaint());
	}
	kcache_close(judge);
	return mistakes ? fail("nothing was changed") : EXIT_DONE;
}

static int create_planned(const struct planned_cache *cache)
{
	const struct kcache_create_options *access = &cache->access;

	return create_cache(cache->name, KCACHE_CREATE_OPTIONS(
		.uid = access->uid == SAME_ACCESS.uid ? 0 : access->uid,
		.gid = access->gid == SAME_ACCESS.gid ? 0 : access->gid, .mode = access->mode));
}

/* As a number to compare: no limit is the highest. */
static uint64_t limit_rank(const char *text)
{
	uint64_t bytes;

	return parse_size(text, &bytes) || !bytes ? UINT64_MAX : bytes;
}

/*
 * A higher limit comes first and a lower one last. Otherwise the old policy could meet the
 * new limit, or the new policy the old one, and evict what both setups would have kept.
 */
static int apply_settings(struct kcache *handle, struct planned_cache *cache)
{
	const struct figure *limit = planned(cache, "maxmemory");
	char old_limit[FORMAT_MAX] = "";
	bool lowers;

	kcache_config_get(handle, "maxmemory", old_limit, sizeof(old_limit));
	lowers = limit && limit_rank(limit->value) < limit_rank(old_limit);
	if (limit && !lowers && change_setting(handle, limit->name, limit->value))
		return EXIT_ERROR;
	for (size_t i = 0; i < cache->count; i++)
		if (&cache->settings[i] != limit &&
		    change_setting(handle, cache->settings[i].name, cache->settings[i].value))
			return EXIT_ERROR;
	return lowers ? change_setting(handle, limit->name, limit->value) : EXIT_DONE;
}

static int apply_cache(struct planned_cache *cache)
{
	struct kcache *handle;
	int status;

	if (cache->access.gid != SAME_ACCESS.gid && !cache->access.mode)
		cache->access.mode = GROUP_MODE;
	if (!cache->exists && create_planned(cache))
		return EXIT_ERROR;
	handle = open_cache(cache->name, NULL);
	if (!handle)
		return EXIT_ERROR;
	status = change_access(handle, &cache->access) ?: apply_settings(handle, cache);
	kcache_close(handle);
	return status;
}

static uint64_t planned_memory(struct plan *plan)
{
	uint64_t sum = 0, bytes;

	for (size_t i = 0; i < plan->count; i++) {
		const struct figure *limit = planned(&plan->caches[i], "maxmemory");

		if (!limit || parse_size(limit->value, &bytes))
			bytes = maxmemory_of(plan->caches[i].name);
		sum = add_sizes(sum, bytes);
	}
	return sum;
}

int load_config(const char *path, bool check_only)
{
	static struct plan plan;
	struct conf_file file;
	int err = read_conf(path, &file);
	int status = err ? unreadable_conf(path, err) : make_plan(&plan, path, &file);

	for (size_t i = 0; !status && !check_only && i < plan.count; i++)
		if (plan.caches[i].in_file && apply_cache(&plan.caches[i]))
			status = fail("stopped at the cache %s", plan.caches[i].name);
	if (!status)
		warn_of_limits(planned_memory(&plan));
	free_conf(&file);
	return status;
}
