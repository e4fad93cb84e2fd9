/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_OP_H
#define _KCACHE_OP_H

#include "cache.h"

#define KCACHE_OP_LAST	KCACHE_OP_RELEASE
#define KCACHE_F_LAST	KCACHE_F_PACKED

long kcache_run_op(struct kcache_client *client, struct kcache_op __user *user_op, size_t size);
long kcache_run_batch(struct kcache_client *client, const struct kcache_batch *batch);

#endif /* _KCACHE_OP_H */
