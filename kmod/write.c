// SPDX-License-Identifier: GPL-2.0
/* Set and delete. */

#include "lease.h"
#include "store.h"

static int test_conditions(struct kcache_request *req, struct kcache_entry *entry)
{
	const struct kcache_op *op = req->op;

	if (op->flags & KCACHE_F_LEASE && !kcache_lease_is_held(req->cache, &req->key, op->version))
		return -ENOLCK;
	if (op->flags & KCACHE_F_NX && entry)
		return -EEXIST;
	if (op->flags & KCACHE_F_XX && !entry)
		return -ENOENT;
	if (op->flags & KCACHE_F_IF_VERSION &&
	    op->version != (entry ? kcache_entry_version(entry) : 0))
		return -ECANCELED;
	return 0;
}

static int apply_set(struct kcache_request *req, struct kcache_place *place,
		     struct kcache_draft *draft)
{
	u32 flags = req->op->flags;
	int err = test_conditions(req, place->entry);

	if (err)
		return err;
	if (flags & KCACHE_F_KEEP_TTL && place->entry)
		draft->deadline = kcache_entry_deadline(place->entry);
	else	/* A set that must be the first is how locks are taken, and theirs is exact. */
		draft->deadline = kcache_deadline(req, !(flags & KCACHE_F_NX));
	return kcache_store(req, place, draft);
}

static __always_inline int apply_plain_set(struct kcache_request *req, struct kcache_place *place,
					   struct kcache_draft *draft)
{
	u64 deadline = kcache_deadline(req, true);

	if (kcache_store_in_place(req, place, draft->tail, draft->tail_len, deadline))
		return 0;
	return kcache_store_small(req, place, draft->tail, draft->tail_len, deadline);
}

/* Try the set with all but its value, so that one that fails loads and evicts nothing. */
static int rehearse_set(struct kcache_request *req, struct kcache_place *place,
			struct kcache_draft *draft)
{
	int err = test_conditions(req, place->entry);

	if (err)
		return err;
	if (kcache_deadline(req, false) == KCACHE_PAST &&
	    !(place->entry && req->op->flags & KCACHE_F_KEEP_TTL)) {
		draft->deadline = KCACHE_PAST;
		return kcache_store(req, place, draft);
	}
	kcache_room_keep(&req->room, place->entry);
	return KCACHE_LOAD_FIRST;
}

static noinline int set_large(struct kcache_request *req)
{
	struct kcache_draft draft = {};
	int err = kcache_write(req, req->op->flags, rehearse_set, &draft);

	if (err != KCACHE_LOAD_FIRST)
		return err;
	err = kcache_value_load(req, 0, &draft) ?:
		      kcache_write(req, req->op->flags, apply_set, &draft);
	kcache_value_unload(req, &draft);
	return err;
}

static __always_inline int set(struct kcache_request *req, u32 flags, kcache_apply_fn *apply)
{
	struct kcache_draft draft = { .tail = req->value, .tail_len = req->op->value_len };

	kcache_write_begin(req);
	if (!draft.tail) {
		if (unlikely(draft.tail_len > KCACHE_INLINE_MAX))
			return set_large(req);
		draft.tail = kcache_buffer_fill(&req->in_buffer, req->op->value, draft.tail_len);
		if (IS_ERR(draft.tail))
			return PTR_ERR(draft.tail);
	}
	return kcache_write(req, flags, apply, &draft);
}

int kcache_set(struct kcache_request *req)
{
	return set(req, req->op->flags, apply_set);
}

/* For a set without flags. */
int kcache_set_plain(struct kcache_request *req)
{
	return set(req, 0, apply_plain_set);
}

static int apply_del(struct kcache_request *req, struct kcache_place *place,
		     struct kcache_draft *unused)
{
	bool found = place->entry;
	int err = test_conditions(req, place->entry);

	if (err)
		return err;
	kcache_store_nothing(req, place, kcache_frees_lazily(req->client, req->op->flags));
	return found ? 0 : -ENOENT;
}

int kcache_del(struct kcache_request *req)
{
	kcache_write_begin(req);
	return kcache_write(req, req->op->flags, apply_del, NULL);
}
