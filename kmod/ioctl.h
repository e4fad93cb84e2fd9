/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_IOCTL_H
#define _KCACHE_IOCTL_H

#include <linux/fs.h>

long kcache_ioctl(struct file *file, unsigned int cmd, unsigned long arg);
long kcache_control_ioctl(struct file *file, unsigned int cmd, unsigned long arg);

#endif /* _KCACHE_IOCTL_H */
