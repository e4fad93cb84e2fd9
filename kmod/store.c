// SPDX-License-Identifier: GPL-2.0
/* Putting an entry into a table. Only kcache_store_make_room() sleeps. */

#include "lease.h"
#include "store.h"

/* How full a segment may get when there is no memory to split it. The rest is for renames. */
#define CROWDED_COUNT	(KCACHE_SLOTS * 15 / 16)

/* Returns -EAGAIN unless the table has a slot for the key. */
inline int kcache_store_admit(struct kcache_request *req, struct kcache_place *place)
{
	unsigned int most = !req->crowded ? KCACHE_SPLIT_COUNT :
			    req->room.urgent ? KCACHE_SLOTS : CROWDED_COUNT;

	if (place->entry || likely(place->seg && place->seg->count < most))
		return 0;

	if (place->seg &&
	    (!kcache_segment_can_split(place->seg) || (req->crowded && !req->room.urgent)))
		return -ENOSPC;
	req->lack = !place->seg ? KCACHE_LACK_TABLE :
		    kcache_split_needs_node(place->seg) ? KCACHE_LACK_SEGMENT_AND_NODE :
							  KCACHE_LACK_SEGMENT;
	return -EAGAIN;
}

/* A slot of @class for the key, which is the one that it has if that will do; or NULL. */
inline struct kcache_entry *kcache_store_slot(struct kcache_request *req,
					      struct kcache_place *place, unsigned int class)
{
	struct kcache_entry *slot = NULL;

	if (place->entry && kcache_class_of(place->entry->shape) == class)
		return place->entry;
	if (req->room.slot && req->room.class == class)
		swap(slot, req->room.slot);
	else if (likely(!kcache_over_limit(req->cache)))
		slot = kcache_slot_alloc(req->cache, class) ?:
			       kcache_room_slot_now(&req->room, place, class);
	req->lack = KCACHE_LACK_SLOT + class;
	return slot;
}

/* The head goes first, since it may be in the way of a longer key. */
static __always_inline void fill(struct kcache_entry *entry, const struct kcache_key *key,
				 const struct kcache_draft *draft, bool has_key)
{
	u8 *bytes = entry->data + key->len;

	if (draft->head_len && draft->head != bytes)
		memmove(bytes, draft->head, draft->head_len);
	if (!has_key)
		memcpy(entry->data, key->bytes, key->len);
	kcache_debug_delay();
	if (draft->tail_len)
		memcpy(bytes + draft->head_len, draft->tail, draft->tail_len);
}

static __always_inline void commit(struct kcache_place *place, const struct kcache_key *key,
				   struct kcache_draft *draft, u32 shape, struct kcache_entry *entry)
{
	size_t footprint = kcache_classes[kcache_class_of(shape)].footprint;
	struct kcache_entry *old = place->entry;
	struct kcache *cache = place->cache;
	u32 rank;

	kcache_segment_change(place->seg);
	if (old) {
		if (IS_ENABLED(CONFIG_KCACHE_DEBUG))
			WARN_ON_ONCE(!kcache_entry_is_sealed(old));
		rank = kcache_rank_used(cache, READ_ONCE(old->rank), false);
		kcache_table_count(place->table, -1, kcache_entry_footprint(old),
				   kcache_entry_deadline(old) != KCACHE_NEVER);
		if (unlikely(kcache_entry_blob(old) != draft->blob))
			kcache_place_drop_blob(place, old,
					       kcache_setting(cache, KCACHE_LAZY_SERVER_DEL));
	}

	fill(entry, key, draft, entry == old);
	kcache_entry_set_header(entry, shape, kcache_new_version(cache), draft->deadline);
	if (unlikely(shape & KCACHE_SHAPE_LARGE)) {
		struct kcache_blob *blob =
			draft->more ? kcache_blob_join(draft->blob, draft->more) : draft->blob;

		put_unaligned(blob, kcache_entry_blob_field(entry));
		footprint += blob->footprint;
		draft->more = NULL;
	}
	kcache_entry_seal(entry);
	WRITE_ONCE(entry->rank, old ? rank : kcache_rank_new(cache, key->hash, footprint));

	if (!old) {
		place->slot = kcache_segment_insert(place->seg, key->hash, entry);
	} else if (entry != old) {
		kcache_segment_point(place->seg, place->slot, entry);
		kcache_slot_free(cache, old, kcache_class_of(old->shape));
	}
	place->entry = entry;
	kcache_expires_update(cache, &place->table->expires, place->seg, place->slot,
			      draft->deadline);
	kcache_table_count(place->table, 1, footprint, draft->deadline != KCACHE_NEVER);
	kcache_place_changed(place, key, KCACHE_CAUSE_SET);
}

/* Write @draft into @slot, and make that the entry of @key in place of any that it had. */
void kcache_store_commit(struct kcache_place *place, const struct kcache_key *key,
			 struct kcache_draft *draft, struct kcache_entry *slot)
{
	commit(place, key, draft, kcache_draft_shape(draft, key), slot);
}

/* Leave no key. Whoever is computing a missing one is out of date too. */
void kcache_store_nothing(struct kcache_request *req, struct kcache_place *place, bool lazy)
{
	if (place->entry)
		kcache_place_remove(place, &req->key, KCACHE_CAUSE_DEL, lazy);
	else
		kcache_lease_void(req->cache, &req->key);
}

static __always_inline int store_anew(struct kcache_request *req, struct kcache_place *place,
				      struct kcache_draft *draft)
{
	u32 shape = kcache_draft_shape(draft, &req->key);
	struct kcache_entry *slot;
	int err;

	if (unlikely(draft->deadline == KCACHE_PAST)) {
		kcache_store_nothing(req, place, kcache_setting(req->cache, KCACHE_LAZY_EXPIRE));
		return 0;
	}
	err = kcache_store_admit(req, place);
	if (unlikely(err))
		return err;
	slot = kcache_store_slot(req, place, kcache_class_of(shape));
	if (!slot)
		return -EAGAIN;
	commit(place, &req->key, draft, shape, slot);
	return 0;
}

/* kcache_store() for all but a small value that replaces one of its length. */
int kcache_store_anew(struct kcache_request *req, struct kcache_place *place,
		      struct kcache_draft *draft)
{
	return store_anew(req, place, draft);
}

/* The same for a small value, with constants that let much of it go. */
int kcache_store_small(struct kcache_request *req, struct kcache_place *place, const u8 *value,
		       u32 len, u64 deadline)
{
	struct kcache_draft draft = { .tail = value, .tail_len = len, .deadline = deadline };

	return store_anew(req, place, &draft);
}

/* Supply what a write of @key has just found lacking. */
int kcache_store_make_room(struct kcache_request *req, const struct kcache_key *key)
{
	bool urgent = req->room.urgent;
	int err;

	if (req->lack >= KCACHE_LACK_SLOT)
		return kcache_room_slot(&req->room, req->lack - KCACHE_LACK_SLOT);

	/* A slot in hand would keep its slab from being compacted for the page. */
	kcache_room_release(&req->room);
	if (req->lack == KCACHE_LACK_TABLE)
		return kcache_room_table(&req->room, key->db) ?:
		       kcache_is(req->cache, KCACHE_DEAD) ? -ENODEV : 0;

	/* The reserve is for a segment that is quite full, so the first try goes without. */
	req->room.urgent = urgent && req->crowded;
	err = kcache_room_split(&req->room, key, req->lack == KCACHE_LACK_SEGMENT_AND_NODE);
	req->room.urgent = urgent;
	if (err != -ENOSPC || req->crowded)
		return err;
	req->crowded = true;
	return 0;
}
