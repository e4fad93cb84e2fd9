/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_SYSFS_H
#define _KCACHE_SYSFS_H

#include <linux/sysfs.h>

extern const struct attribute_group *kcache_sysfs_groups[];

void kcache_sysfs_module_init(void);

#endif /* _KCACHE_SYSFS_H */
