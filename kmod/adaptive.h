/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_ADAPTIVE_H
#define _KCACHE_ADAPTIVE_H

#include <linux/types.h>

struct kcache;

void kcache_adaptive_module_init(void);
void kcache_adaptive_maintain(struct kcache *cache);
void kcache_adaptive_exit(struct kcache *cache);

/* These are called under kcache_srcu. The first two return a rank's count. */
u32 kcache_adaptive_use(struct kcache *cache, u32 rank, u32 clock, bool read);
u32 kcache_adaptive_recall(struct kcache *cache, u64 hash);
u64 kcache_adaptive_score(struct kcache *cache, u32 rank, u32 clock, u32 footprint, bool sighted);
void kcache_adaptive_evicted(struct kcache *cache, u64 hash, u32 rank);
void kcache_adaptive_learn(struct kcache *cache, u32 clock);

#endif /* _KCACHE_ADAPTIVE_H */
