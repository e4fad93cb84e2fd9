/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_FEED_H
#define _KCACHE_FEED_H

#include <linux/poll.h>

#include "cache.h"

int kcache_feed_subscribe(struct kcache_client *client, const struct kcache_subscription *wish);
void kcache_feed_unsubscribe(struct kcache_client *client);
void kcache_feed_emit(struct kcache *cache, const struct kcache_table *table,
		      const struct kcache_key *key, enum kcache_cause cause);
void kcache_feed_hang_up(struct kcache *cache);
ssize_t kcache_feed_read(struct kcache_client *client, char __user *buf, size_t len, bool wait);
__poll_t kcache_feed_poll(struct kcache_client *client);

#endif /* _KCACHE_FEED_H */
