/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_RECLAIM_H
#define _KCACHE_RECLAIM_H

#include "stats.h"

bool kcache_drain(struct kcache *cache);
bool kcache_reclaim_to(struct kcache *cache, size_t target, bool may_evict,
		       enum kcache_stat_id cause, unsigned int steps);
void kcache_reclaim_background(struct kcache *cache);

#endif /* _KCACHE_RECLAIM_H */
