/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_FLUSH_H
#define _KCACHE_FLUSH_H

#include <linux/types.h>

struct kcache;
struct kcache_client;

int kcache_flush(struct kcache *cache, struct kcache_client *client, unsigned long dbs, bool lazy);

#endif /* _KCACHE_FLUSH_H */
