/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_REPLICA_H
#define _KCACHE_REPLICA_H

#include "cache.h"

int kcache_follow(struct kcache_client *client, bool replica, s64 fresh_ms);
void kcache_unfollow(struct kcache_client *client);
void kcache_promote(struct kcache *cache);
int kcache_gate_closely(struct kcache_client *client, bool writes, bool reads);

/* Whether the cache's state lets @client change keys, if it @writes, and see them, if it @reads. */
static inline int kcache_gate(struct kcache_client *client, bool writes, bool reads)
{
	if (likely(!(READ_ONCE(client->cache->state) | READ_ONCE(client->followed))))
		return 0;
	return kcache_gate_closely(client, writes, reads);
}

/* Whether a delete or flush with @flags leaves the freeing to the background. */
static inline bool kcache_frees_lazily(struct kcache_client *client, u32 flags)
{
	if (READ_ONCE(client->followed))
		return kcache_setting(client->cache, KCACHE_REPLICA_LAZY_FLUSH);
	return flags & KCACHE_F_ASYNC;
}

#endif /* _KCACHE_REPLICA_H */
