/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_SETTINGS_H
#define _KCACHE_SETTINGS_H

#include <linux/types.h>

struct kcache;

enum kcache_setting_id {
	KCACHE_MAXMEMORY,
	KCACHE_MAXMEMORY_POLICY,
	KCACHE_MAXMEMORY_SAMPLES,
	KCACHE_LFU_LOG_FACTOR,
	KCACHE_LFU_DECAY_TIME,
	KCACHE_HZ,
	KCACHE_ACTIVE_EXPIRE,
	KCACHE_TTL_JITTER,
	KCACHE_LAZY_EXPIRE,
	KCACHE_LAZY_EVICTION,
	KCACHE_LAZY_SERVER_DEL,
	KCACHE_LAZY_THRESHOLD,
	KCACHE_REPLICA_LAZY_FLUSH,
	KCACHE_ROLE,
	KCACHE_NR_SETTINGS
};

void kcache_settings_init(struct kcache *cache);
const char *kcache_setting_name(unsigned int id);
bool kcache_setting_is_writable(unsigned int id);
int kcache_setting_format(struct kcache *cache, unsigned int id, char *buf, size_t size);
int kcache_setting_check(const char *name, const char *text);
int kcache_setting_store(struct kcache *cache, unsigned int id, const char *text);

#endif /* _KCACHE_SETTINGS_H */
