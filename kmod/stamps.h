/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_STAMPS_H
#define _KCACHE_STAMPS_H

#include "cache.h"

/* The counter that stands for all keys. */
#define KCACHE_EPOCH	0

static inline unsigned int kcache_stripe(u64 hash)
{
	return (hash >> BITS_PER_BYTE) % KCACHE_STRIPES ?: 1;
}

u64 kcache_stamps_read(const struct kcache *cache, unsigned int stripe);
void kcache_stamps_bump(struct kcache *cache, u64 hash);
void kcache_stamps_suspend(struct kcache *cache);
void kcache_stamps_resume(struct kcache *cache);
int kcache_stamps_mmap(struct kcache_client *client, struct vm_area_struct *vma);

#endif /* _KCACHE_STAMPS_H */
