// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cmdline/explain.h"
#include "util/clock.h"
#include "util/fail.h"
#include "util/number.h"
#include "overview.h"
#include "top.h"

/* What a cache did between two looks, or in its whole life. */
struct activity {
	double hits, lookups, operations_per_s, evictions_per_s;
};

static bool read_summary(const char *name, struct cache_summary *cache)
{
	memcpy(cache->name, name, sizeof(cache->name));
	return read_cache_word(name, "maxmemory_policy", cache->policy) &&
	       read_cache_number(name, "maxmemory", &cache->limit) &&
	       read_cache_number(name, "stats/used_memory", &cache->used) &&
	       read_cache_number(name, "stats/keys", &cache->keys) &&
	       read_cache_number(name, "stats/keyspace_hits", &cache->hits) &&
	       read_cache_number(name, "stats/keyspace_misses", &cache->misses) &&
	       read_cache_number(name, "stats/total_commands_processed", &cache->operations) &&
	       read_cache_number(name, "stats/evicted_keys", &cache->evictions);
}

int read_overview(struct overview *overview)
{
	struct cache_names names;

	if (list_caches(&names))
		return EXIT_ERROR;
	if (!read_cache_number("default", "stats/all_caches_limit", &overview->limit_of_all))
		return fail("cannot read the limit of all caches in " CLASS_DIR "/default/stats");
	overview->at_ms = monotonic_ms();
	overview->count = 0;
	overview->used_by_all = 0;
	/* A cache that cannot be read has just been destroyed. */
	for (size_t i = 0; i < names.count; i++)
		if (read_summary(names.names[i], &overview->caches[overview->count]))
			overview->used_by_all += overview->caches[overview->count++].used;
	return EXIT_DONE;
}

/* A cache that is new, or has been made anew, counts from zero. */
static struct cache_summary find_earlier(const struct overview *before,
					 const struct cache_summary *cache)
{
	for (size_t i = 0; before && i < before->count; i++) {
		const struct cache_summary *old = &before->caches[i];

		if (!strcmp(old->name, cache->name) && old->operations <= cache->operations &&
		    old->hits <= cache->hits && old->misses <= cache->misses &&
		    old->evictions <= cache->evictions)
			return *old;
	}
	return (struct cache_summary){};
}

static struct activity activity_of(const struct overview *before, const struct overview *now,
				   const struct cache_summary *cache)
{
	const struct cache_summary old = find_earlier(before, cache);
	const double seconds = before ? MAX(now->at_ms - before->at_ms, 1) / 1e3 : 1;

	return (struct activity){
		.hits = cache->hits - old.hits,
		.lookups = cache->hits - old.hits + cache->misses - old.misses,
		.operations_per_s = (cache->operations - old.operations) / seconds,
		.evictions_per_s = (cache->evictions - old.evictions) / seconds,
	};
}

/* To fit 80 columns, the rates take the place of the sizes. */
#define LIST_ROW	"%-*s  %-*s %10s %10s %6s %6s %6s %6s"
#define RATES_ROW	"%-*s  %-*s %6s %6s %6s %6s %6s %7s"

void draw_overview(const struct overview *before, const struct overview *now, bool live)
{
	int name_width = strlen("NAME"), policy_width = strlen("POLICY");

	for (size_t i = 0; i < now->count; i++) {
		name_width = MAX(name_width, (int)strlen(now->caches[i].name));
		policy_width = MAX(policy_width, (int)strlen(now->caches[i].policy));
	}
	draw_line(live, true, "All caches use %s of %s (%s)%s", format_size(TEXT, now->used_by_all),
		  format_size(TEXT, now->limit_of_all),
		  format_percent(TEXT, now->used_by_all, now->limit_of_all),
		  live ? "   (q quits)" : "");
	draw_line(live, false, "%s", "");
	if (before)
		draw_line(live, true, RATES_ROW, name_width, "NAME", policy_width, "POLICY",
			  "FULL", "OF ALL", "KEYS", "HITS", "OPS/S", "EVICT/S");
	else
		draw_line(live, true, LIST_ROW, name_width, "NAME", policy_width, "POLICY", "USED",
			  "LIMIT", "FULL", "OF ALL", "KEYS", "HITS");

	for (const struct cache_summary *cache = now->caches; cache < now->caches + now->count; cache++) {
		const struct activity activity = activity_of(before, now, cache);
		const char *used = format_size(TEXT, cache->used);
		const char *limit = cache->limit ? format_size(TEXT, cache->limit) : "none";
		const char *full = format_percent(TEXT, cache->used, cache->limit);
		const char *of_all = format_percent(TEXT, cache->used, now->limit_of_all);
		const char *keys = format_count(TEXT, cache->keys);
		const char *hits = format_percent(TEXT, activity.hits, activity.lookups);

		if (before)
			draw_line(live, false, RATES_ROW, name_width, cache->name, policy_width,
				  cache->policy, full, of_all, keys, hits,
				  format_count(TEXT, activity.operations_per_s),
				  format_count(TEXT, activity.evictions_per_s));
		else
			draw_line(live, false, LIST_ROW, name_width, cache->name, policy_width,
				  cache->policy, used, limit, full, of_all, keys, hits);
	}
}

/* The names of caches and policies need no escaping. */
void print_overview_json(const struct overview *before, const struct overview *now)
{
	printf("{\"used_memory\":%" PRIu64 ",\"limit\":%" PRIu64 ",\"caches\":[", now->used_by_all,
	       now->limit_of_all);
	for (size_t i = 0; i < now->count; i++) {
		const struct cache_summary *cache = &now->caches[i];
		const struct activity activity = activity_of(before, now, cache);

		printf("%s{\"name\":\"%s\",\"policy\":\"%s\",\"used_memory\":%" PRIu64
		       ",\"maxmemory\":%" PRIu64 ",\"keys\":%" PRIu64 ",\"hit_ratio\":", i ? "," : "",
		       cache->name, cache->policy, cache->used, cache->limit, cache->keys);
		if (activity.lookups > 0)
			printf("%.4f", activity.hits / activity.lookups);
		else
			fputs("null", stdout);
		if (before)
			printf(",\"operations_per_second\":%.1f,\"evictions_per_second\":%.1f",
			       activity.operations_per_s, activity.evictions_per_s);
		putchar('}');
	}
	puts("]}");
}
