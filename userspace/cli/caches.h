/* SPDX-License-Identifier: MIT */
/* Named caches. Each function returns EXIT_DONE, or fails with the cause and the cure. */
#ifndef CLI_CACHES_H
#define CLI_CACHES_H

#include <kcache.h>

#define CACHES_MAX 256

struct cache_names {
	size_t count;
	char names[CACHES_MAX][KCACHE_NAME_MAX + 1];
};

int list_caches(struct cache_names *caches);
int check_cache_name(const char *name);
int create_cache(const char *name, const struct kcache_create_options *options);

#endif
