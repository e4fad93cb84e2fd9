// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <unistd.h>

#include "util/fail.h"
#include "util/number.h"
#include "caches.h"
#include "memory_limits.h"

/* A full cache stays a little under its limit: writers leave headroom, and pages come in runs. */
#define FULL_SHARE	(63.0 / 64)

enum memory_limit binding_limit(const struct report *stats, double maxmemory)
{
	double used = figure(stats, "used_memory"), host_room = figure(stats, "host_spare_memory");
	double shared_room = figure(stats, "all_caches_limit") - figure(stats, "all_caches_used_memory");
	double own_room = maxmemory * FULL_SHARE - used;

	if (maxmemory > 0 && own_room <= shared_room && own_room <= host_room)
		return LIMIT_MAXMEMORY;
	return shared_room <= host_room ? LIMIT_ALL_CACHES : LIMIT_HOST;
}

const char *describe_limit(const struct report *stats, enum memory_limit limit)
{
	char used[FORMAT_MAX], total[FORMAT_MAX], spare[FORMAT_MAX];
	static char text[3 * FORMAT_MAX + 64];

	format_size(used, (uint64_t)figure(stats, "all_caches_used_memory"));
	format_size(total, (uint64_t)figure(stats, "all_caches_limit"));
	format_size(spare, (uint64_t)figure(stats, "host_spare_memory"));
	if (limit == LIMIT_MAXMEMORY)
		snprintf(text, sizeof(text), "maxmemory; all caches hold %s of %s", used, total);
	else if (limit == LIMIT_ALL_CACHES)
		snprintf(text, sizeof(text), "total_memory_percent: all caches hold %s of %s", used, total);
	else
		snprintf(text, sizeof(text), "the host, which has %s to spare", spare);
	return text;
}

uint64_t maxmemory_of(const char *name)
{
	uint64_t maxmemory;

	if (read_cache_number(name, "maxmemory", &maxmemory))
		return maxmemory;
	return sysconf(_SC_PHYS_PAGES) / 10 * sysconf(_SC_PAGESIZE);
}

uint64_t add_sizes(uint64_t a, uint64_t b)
{
	return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

static int add_maxmemory(const char *name, void *sum)
{
	*(uint64_t *)sum = add_sizes(*(uint64_t *)sum, maxmemory_of(name));
	return 0;
}

uint64_t promised_memory(void)
{
	uint64_t sum = 0;

	kcache_list(add_maxmemory, &sum);
	return sum;
}

const char *limits_conflict(uint64_t promised)
{
	uint64_t shared, used, spare, host;
	char sum[FORMAT_MAX], limit[FORMAT_MAX];
	static char text[256];

	if (!read_cache_number("default", "stats/all_caches_limit", &shared) ||
	    !read_cache_number("default", "stats/all_caches_used_memory", &used) ||
	    !read_cache_number("default", "stats/host_spare_memory", &spare))
		return NULL;
	host = add_sizes(used, spare);
	if (promised <= shared && promised <= host)
		return NULL;
	format_size(sum, promised);
	if (promised > shared)
		snprintf(text, sizeof(text), "the caches' limits add up to %s, but total_memory_percent allows them %s together",
			 sum, format_size(limit, shared));
	else
		snprintf(text, sizeof(text), "the caches' limits add up to %s, but the host has only %s for them now",
			 sum, format_size(limit, host));
	return text;
}

void warn_of_limits(uint64_t promised)
{
	const char *conflict = limits_conflict(promised);

	if (conflict)
		complain("warning: %s; those that may evict will give way", conflict);
}
