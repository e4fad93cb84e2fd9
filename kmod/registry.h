/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_REGISTRY_H
#define _KCACHE_REGISTRY_H

#include "cache.h"

int kcache_registry_init(void);
void kcache_registry_exit(void);
int kcache_create(const char *name, const struct kcache_owner *owner, const char *maxmemory,
		  const char *policy);
int kcache_create_default(void);
int kcache_destroy(const char *name);

#endif /* _KCACHE_REGISTRY_H */
