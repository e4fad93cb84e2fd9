/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_CYCLE_H
#define _KCACHE_CYCLE_H

#include <linux/hrtimer.h>
#include <linux/workqueue.h>

struct kcache;

enum kcache_active_expire {
	KCACHE_EXPIRE_SWEEP,
	KCACHE_EXPIRE_SAMPLE,
	KCACHE_EXPIRE_OFF,
};

/**
 * struct kcache_cycle - Active expiry. Only @work writes the fields after @armed.
 * @timer: Queues @work.
 * @work: One cycle.
 * @lock: Protects @armed and starting @timer.
 * @armed: @timer or @work is under way, and the work will start the timer again.
 * @behind: The last cycle used up its budget.
 * @db: The database at which the next one starts.
 * @since_tidy: Cycles since the tidy work was asked for.
 * @stale_ppm: The dead among a million keys with a TTL, going by the samples.
 * @busy_ns: The time that all cycles have taken.
 */
struct kcache_cycle {
	struct hrtimer timer;
	struct work_struct work;
	spinlock_t lock; /* see above */
	bool armed;
	bool behind;
	unsigned int db;
	unsigned int since_tidy;
	unsigned int stale_ppm;
	u64 busy_ns;
};

void kcache_cycle_init(struct kcache *cache);
void kcache_cycle_arm(struct kcache *cache);
void kcache_cycle_restart(struct kcache *cache);
int kcache_sweep(struct kcache *cache, u64 now);

#endif /* _KCACHE_CYCLE_H */
