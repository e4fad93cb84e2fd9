// SPDX-License-Identifier: MIT
/* A cache's role. */
#include "internal.h"

int kcache_follow(struct kcache *cache, uint32_t flags, int64_t fresh_ms)
{
	struct kcache_follow follow = { .fresh_ms = fresh_ms, .flags = flags };

	return device_call(cache->fd, KCACHE_IOC_FOLLOW, &follow);
}

int kcache_promote(struct kcache *cache)
{
	return device_call(cache->fd, KCACHE_IOC_PROMOTE, NULL);
}
