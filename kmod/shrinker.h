/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_SHRINKER_H
#define _KCACHE_SHRINKER_H

struct kcache;

int kcache_shrinker_init(struct kcache *cache);
void kcache_shrinker_exit(struct kcache *cache);
void kcache_shrinker_publish(struct kcache *cache);

#endif /* _KCACHE_SHRINKER_H */
