/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_LEASE_H
#define _KCACHE_LEASE_H

#include <linux/fs.h>

#include "cache.h"

/* These two are called with the key's place locked. */
bool kcache_lease_is_held(struct kcache *cache, const struct kcache_key *key, u64 token);
void kcache_lease_void(struct kcache *cache, const struct kcache_key *key);

void kcache_leases_void(struct kcache *cache, unsigned long dbs, const u8 *prefix, u32 len);
void kcache_leases_abandon(struct kcache_client *client, fl_owner_t owner);

#endif /* _KCACHE_LEASE_H */
