/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_EVICT_H
#define _KCACHE_EVICT_H

#include <linux/types.h>

struct kcache;
struct kcache_place;
struct kcache_room;

enum kcache_victims {
	KCACHE_VICTIMS_NONE,
	KCACHE_VICTIMS_TIMED,
	KCACHE_VICTIMS_ALL,
};

enum kcache_ranking {
	KCACHE_BY_USE,
	KCACHE_BY_WRITE,
	KCACHE_BY_DEADLINE,
	KCACHE_BY_CHANCE,
	/* These count uses. */
	KCACHE_BY_FREQUENCY,
	KCACHE_BY_DENSITY,
};

struct kcache_policy {
	const char *name;
	enum kcache_victims victims;
	enum kcache_ranking ranking;
};

/* The default is first, and a NULL name follows the last. */
extern const struct kcache_policy kcache_policies[];

bool kcache_can_evict(struct kcache *cache);
bool kcache_evict(struct kcache_room *room);
void kcache_evict_beside(struct kcache_room *room, struct kcache_place *held);

#endif /* _KCACHE_EVICT_H */
