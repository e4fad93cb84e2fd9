/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_EVICT_H
#define _KCACHE_EVICT_H

#include <linux/spinlock.h>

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

/* A sampled key. It is known by its place and version, as it may be gone when its turn comes. */
struct kcache_candidate {
	u64 version;
	u32 position;
	u32 rank;
	u32 footprint;
	u16 slot;
	u16 db;
};

#define KCACHE_POOL_SIZE	16

/**
 * struct kcache_pool - The best victims that one CPU has seen
 * @lock: Protects the rest, as its user may move to another CPU.
 * @clock: When the scores were worked out.
 * @policy: By which policy.
 * @worst: The highest of @marks.
 * @marks: Each candidate's score, with its index in the low bits. An empty place
 *	has the highest score of all.
 * @candidates: The candidates, in no order.
 */
struct kcache_pool {
	spinlock_t lock; /* see above */
	u32 clock;
	const struct kcache_policy *policy;
	u64 worst;
	u64 marks[KCACHE_POOL_SIZE];
	struct kcache_candidate candidates[KCACHE_POOL_SIZE];
};

bool kcache_can_evict(struct kcache *cache);
bool kcache_evict(struct kcache_room *room);
void kcache_evict_beside(struct kcache_room *room, struct kcache_place *held);

#endif /* _KCACHE_EVICT_H */
