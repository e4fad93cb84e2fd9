/* SPDX-License-Identifier: GPL-2.0 */
/* What all the operations that write a key have in common. */
#ifndef _KCACHE_STORE_H
#define _KCACHE_STORE_H

#include "deadline.h"
#include "rank.h"
#include "replica.h"
#include "value.h"

static inline u32 kcache_draft_shape(const struct kcache_draft *draft, const struct kcache_key *key)
{
	return kcache_shape(key->len, draft->head_len + draft->tail_len,
			    draft->blob || draft->more);
}

/* A draft of the value and deadline that @entry has. */
static inline struct kcache_draft kcache_draft_of(struct kcache_entry *entry)
{
	return (struct kcache_draft){
		.blob = kcache_entry_blob(entry),
		.head = kcache_entry_inline(entry),
		.head_len = kcache_entry_inline_len(entry),
		.deadline = kcache_entry_deadline(entry),
	};
}

int kcache_store_admit(struct kcache_request *req, struct kcache_place *place);
struct kcache_entry *kcache_store_slot(struct kcache_request *req, struct kcache_place *place,
				       unsigned int class);
void kcache_store_commit(struct kcache_place *place, const struct kcache_key *key,
			 struct kcache_draft *draft, struct kcache_entry *slot);
int kcache_store_anew(struct kcache_request *req, struct kcache_place *place,
		      struct kcache_draft *draft);
int kcache_store_small(struct kcache_request *req, struct kcache_place *place, const u8 *value,
		       u32 len, u64 deadline);
void kcache_store_nothing(struct kcache_request *req, struct kcache_place *place, bool lazy);
int kcache_store_make_room(struct kcache_request *req, const struct kcache_key *key);

/* Finish a change to the entry at hand that has left its shape as it was. */
static __always_inline void kcache_store_renew(struct kcache_request *req,
					       struct kcache_place *place, u64 deadline,
					       enum kcache_cause cause)
{
	struct kcache_entry *entry = place->entry;
	u64 old = kcache_entry_deadline(entry);
	struct kcache *cache = req->cache;

	kcache_entry_set_header(entry, entry->shape, kcache_new_version(cache), deadline);
	WRITE_ONCE(entry->rank, kcache_rank_used(cache, READ_ONCE(entry->rank), false));
	/* The index holds lower bounds, which a later deadline leaves true. */
	if (deadline != old && (deadline < old || deadline == KCACHE_NEVER)) {
		if (old == KCACHE_NEVER || deadline == KCACHE_NEVER)
			kcache_table_count_timed(place->table, old == KCACHE_NEVER ? 1 : -1,
						 kcache_entry_footprint(entry));
		kcache_expires_update(cache, &place->table->expires, place->seg, place->slot,
				      deadline);
	}
	kcache_place_changed(place, &req->key, cause);
}

/* Replace a small value by one of its length, which is most writes. Returns whether it was so. */
static __always_inline bool kcache_store_in_place(struct kcache_request *req,
						  struct kcache_place *place, const u8 *value,
						  u32 len, u64 deadline)
{
	struct kcache_entry *entry = place->entry;

	if (!entry || deadline == KCACHE_PAST ||
	    (entry->shape & ~KCACHE_SHAPE_VERSION) != kcache_shape(req->key.len, len, false))
		return false;

	kcache_segment_change(place->seg);
	memcpy(entry->data + req->key.len, value, len);
	kcache_debug_delay();
	kcache_store_renew(req, place, deadline, KCACHE_CAUSE_SET);
	return true;
}

/* Give the request's key the contents of @draft, or return -EAGAIN for want of memory. */
static __always_inline int kcache_store(struct kcache_request *req, struct kcache_place *place,
					struct kcache_draft *draft)
{
	if (!draft->blob && !draft->more && !draft->head_len &&
	    kcache_store_in_place(req, place, draft->tail, draft->tail_len, draft->deadline))
		return 0;
	return kcache_store_anew(req, place, draft);
}

static inline void kcache_write_begin(struct kcache_request *req)
{
	req->room = kcache_room(req->cache);
	req->crowded = false;
}

/* The errors with which the old value is returned all the same. */
static inline bool kcache_is_unmet(int err)
{
	return err == -ENOENT || err == -EEXIST || err == -ECANCELED || err == -EALREADY ||
	       err == -ENOLCK;
}

/* From a step that has found that the value must first be loaded, with no lock held. */
#define KCACHE_LOAD_FIRST	(-EINPROGRESS)

typedef int kcache_apply_fn(struct kcache_request *req, struct kcache_place *place,
			    struct kcache_draft *draft);

/**
 * kcache_write - Change a key
 * @req: The request, after kcache_write_begin().
 * @flags: The operation's flags.
 * @apply: Called with the key's place locked, and its live entry at hand if it
 *	has one. It tests the conditions and makes the change. If that needs
 *	memory it changes nothing and returns -EAGAIN; it is called again once
 *	the lock has been released and room made.
 * @draft: For @apply.
 *
 * Return: The operation's result.
 */
static __always_inline int kcache_write(struct kcache_request *req, u32 flags,
					kcache_apply_fn *apply, struct kcache_draft *draft)
{
	bool returns_value = unlikely(flags & KCACHE_F_GET);
	int err = returns_value ? kcache_value_prepare(req) : 0;
	struct kcache_place place __uninitialized;

	while (!err) {
		kcache_request_lock(req, &place);
		/* Again, as the client may have stalled for any time since it was let in. */
		err = kcache_gate(req->client, true, false);
		if (likely(!err)) {
			kcache_request_find(req, &place, &req->key, true);
			if (returns_value)
				err = kcache_value_capture(req, place.entry);
			if (likely(!err))
				err = apply(req, &place, draft);
			if (err == -EAGAIN)
				kcache_room_keep(&req->room, place.entry);
			kcache_reply_entry(req, flags, place.entry);
		}
		kcache_place_unlock(&place);
		if (likely(err != -EAGAIN))
			break;

		if (returns_value)
			kcache_value_discard(req);
		err = kcache_store_make_room(req, &req->key);
	}
	kcache_room_release(&req->room);

	if (returns_value && (!err || kcache_is_unmet(err))) {
		kcache_count_lookup(req, flags, req->op->reply.size >= 0);
		return min(kcache_value_deliver(req), 0) ?: err;
	}
	if (returns_value)
		kcache_value_discard(req);
	return err;
}

#endif /* _KCACHE_STORE_H */
