// SPDX-License-Identifier: GPL-2.0
/* Expire and persist. Neither takes any memory. */

#include "counter.h"
#include "store.h"

static void set_deadline(struct kcache_request *req, struct kcache_place *place, u64 deadline)
{
	kcache_segment_change(place->seg);
	kcache_store_renew(req, place, deadline, KCACHE_CAUSE_TTL);
}

static int apply_expire(struct kcache_request *req, struct kcache_place *place,
			struct kcache_draft *unused)
{
	u32 flags = req->op->flags;
	u64 old, deadline;
	s64 number;

	if (!place->entry)
		return -ENOENT;
	old = kcache_entry_deadline(place->entry);
	/* An increment and then an expire is a rate limiter, whose window must be exact. */
	deadline = kcache_deadline(req, kcache_setting(req->cache, KCACHE_TTL_JITTER) &&
					kcache_counter_parse(place->entry, &number));
	if ((flags & KCACHE_F_NX && old != KCACHE_NEVER) ||
	    (flags & KCACHE_F_XX && old == KCACHE_NEVER) ||
	    (flags & KCACHE_F_GT && deadline <= old) || (flags & KCACHE_F_LT && deadline >= old))
		return -EALREADY;

	if (deadline == KCACHE_PAST)
		kcache_store_nothing(req, place, kcache_setting(req->cache, KCACHE_LAZY_EXPIRE));
	else
		set_deadline(req, place, deadline);
	return 0;
}

int kcache_expire(struct kcache_request *req)
{
	kcache_write_begin(req);
	return kcache_write(req, req->op->flags, apply_expire, NULL);
}

static int apply_persist(struct kcache_request *req, struct kcache_place *place,
			 struct kcache_draft *unused)
{
	if (!place->entry)
		return -ENOENT;
	if (kcache_entry_deadline(place->entry) == KCACHE_NEVER)
		return -EALREADY;
	set_deadline(req, place, KCACHE_NEVER);
	return 0;
}

int kcache_persist(struct kcache_request *req)
{
	kcache_write_begin(req);
	return kcache_write(req, req->op->flags, apply_persist, NULL);
}
