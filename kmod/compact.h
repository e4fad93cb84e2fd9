/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_COMPACT_H
#define _KCACHE_COMPACT_H

#include <linux/types.h>

struct kcache;

/* How much slack a size class must have before it is compacted. */
enum kcache_compaction {
	KCACHE_COMPACT_WASTEFUL,	/* a quarter of its slots: for the background */
	KCACHE_COMPACT_SPARSE,		/* a slab and a half: before evicting */
	KCACHE_COMPACT_ANY,		/* one slab: before refusing */
};

bool kcache_compact(struct kcache *cache, enum kcache_compaction effort);

#endif /* _KCACHE_COMPACT_H */
