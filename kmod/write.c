// SPDX-License-Identifier: GPL-2.0
/* Set, append and delete. */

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
	if (op->flags & KCACHE_F_IF_VERSION && op->version != (entry ? kcache_entry_version(entry) : 0))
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
	draft->deadline = kcache_deadline(req, true);
	return kcache_store(req, place, draft);
}

/* Returned by a step that has found the value must first be loaded, with no lock held. */
#define LOAD_FIRST	(-EINPROGRESS)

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
	return LOAD_FIRST;
}

static noinline int set_large(struct kcache_request *req)
{
	struct kcache_draft draft = {};
	int err = kcache_write(req, req->op->flags, rehearse_set, &draft);

	if (err != LOAD_FIRST)
		return err;
	err = kcache_value_load(req, NULL, 0, &draft) ?: kcache_write(req, req->op->flags, apply_set, &draft);
	kcache_blob_put(req->cache, draft.more);
	return err;
}

static __always_inline int set(struct kcache_request *req, u32 flags, kcache_apply_fn *apply)
{
	struct kcache_draft draft = { .tail_len = req->op->value_len };

	kcache_write_begin(req);
	if (unlikely(draft.tail_len > KCACHE_INLINE_MAX))
		return set_large(req);
	draft.tail = kcache_buffer_fill(&req->in_buffer, req->op->value, draft.tail_len);
	if (IS_ERR(draft.tail))
		return PTR_ERR(draft.tail);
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

/*
 * Bytes that fit are added to the inline ones. Otherwise those and the new bytes
 * are loaded into new pages together, and the pages are added to the blob if the
 * key has not changed meanwhile. So the cost is that of the bytes added.
 */
static int apply_append(struct kcache_request *req, struct kcache_place *place,
			struct kcache_draft *new)
{
	struct kcache_entry *entry = place->entry;
	struct kcache_draft draft = {};
	u32 len = req->op->value_len;
	int err;

	if (entry)
		draft = kcache_draft_of(entry);
	else if (req->op->flags & KCACHE_F_XX)
		return -ENOENT;
	else
		draft.deadline = kcache_deadline(req, true);
	if (entry && kcache_entry_value_len(entry) > KCACHE_VALUE_MAX - len)
		return -EMSGSIZE;

	if (new->more && req->room.keep == (entry ? kcache_entry_version(entry) : 0)) {
		draft.head_len = 0;
	} else if (new->more) {
		return LOAD_FIRST;
	} else if (draft.head_len + len > KCACHE_INLINE_MAX && draft.deadline != KCACHE_PAST) {
		new->head_len = draft.head_len;
		new->head = req->out_buffer.big;
		if (new->head && draft.head_len)
			memcpy(req->out_buffer.big, draft.head, draft.head_len);
		kcache_room_keep(&req->room, entry);
		return LOAD_FIRST;
	}

	draft.more = new->more;
	draft.tail = new->tail;
	draft.tail_len = new->tail_len;
	err = kcache_store(req, place, &draft);
	new->more = draft.more;
	return err;
}

static int append_once(struct kcache_request *req)
{
	struct kcache_draft new = {};
	int err;

	if (req->op->value_len <= KCACHE_INLINE_MAX) {
		new.tail_len = req->op->value_len;
		new.tail = kcache_buffer_fill(&req->in_buffer, req->op->value, new.tail_len);
		if (IS_ERR(new.tail))
			return PTR_ERR(new.tail);
	}
	err = kcache_write(req, req->op->flags, apply_append, &new);
	if (err != LOAD_FIRST)
		return err;
	if (!new.head && new.head_len)
		return kcache_buffer_grow(&req->out_buffer) ? LOAD_FIRST : -ENOMEM;

	err = kcache_value_load(req, new.head, new.head_len, &new) ?:
	      kcache_write(req, req->op->flags, apply_append, &new);
	kcache_blob_put(req->cache, new.more);
	return err;
}

int kcache_append(struct kcache_request *req)
{
	int err;

	kcache_write_begin(req);
	do {
		err = append_once(req);
	} while (err == LOAD_FIRST);
	return err;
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
