/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_FLUSH_H
#define _KCACHE_FLUSH_H

#include <linux/types.h>

struct kcache;

int kcache_flush(struct kcache *cache, unsigned long dbs, bool lazy);

#endif /* _KCACHE_FLUSH_H */
