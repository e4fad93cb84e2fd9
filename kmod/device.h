/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_DEVICE_H
#define _KCACHE_DEVICE_H

#include <linux/fs.h>
#include <linux/miscdevice.h>

extern const struct file_operations kcache_fops;
extern struct miscdevice kcache_control;

#endif /* _KCACHE_DEVICE_H */
