/* SPDX-License-Identifier: MIT */
/* Named caches. */
#ifndef CLI_CACHES_H
#define CLI_CACHES_H

#include <kcache.h>
#include <stdbool.h>

#include "util/number.h"

#define CACHES_MAX 256

struct cache_names {
	size_t count;
	char names[CACHES_MAX][KCACHE_NAME_MAX + 1];
};

/* These return EXIT_DONE, or fail with the cause and the cure. */
int list_caches(struct cache_names *caches);
int check_cache_name(const char *name);
int create_cache(const char *name, const struct kcache_create_options *options);

/* A @file of the cache in sysfs, which anyone may read for every cache. False if it is not there. */
bool read_cache_word(const char *cache, const char *file, char word[FORMAT_MAX]);
bool read_cache_number(const char *cache, const char *file, uint64_t *number);

#endif
