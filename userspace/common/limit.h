/* SPDX-License-Identifier: MIT */
#ifndef COMMON_LIMIT_H
#define COMMON_LIMIT_H

#include <kcache.h>

/* The setting maxmemory: 0 for none, and if it cannot be read. */
uint64_t memory_limit(struct kcache *cache);

#endif
