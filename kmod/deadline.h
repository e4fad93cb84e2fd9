/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _KCACHE_DEADLINE_H
#define _KCACHE_DEADLINE_H

#include "request.h"

/* What kcache_deadline() gives for a time that is not in the future. */
#define KCACHE_PAST	0

u64 kcache_deadline_of_ttl(struct kcache_request *req, bool may_jitter);

/*
 * The deadline that the operation asks for, from now. @may_jitter says whether
 * the cache's ttl_jitter applies, if the operation has no jitter of its own.
 */
static inline u64 kcache_deadline(struct kcache_request *req, bool may_jitter)
{
	return req->op->ttl_ms == KCACHE_NO_TTL ? KCACHE_NEVER :
						  kcache_deadline_of_ttl(req, may_jitter);
}

#endif /* _KCACHE_DEADLINE_H */
