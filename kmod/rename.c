// SPDX-License-Identifier: GPL-2.0
/*
 * Rename, the one operation on two keys. Both segments change under one hold of
 * both locks, so no reader finds the value under both names or under neither.
 */

#include "store.h"

static int move(struct kcache_request *req, struct kcache_place *from, struct kcache_place *to,
		const struct kcache_key *name)
{
	struct kcache_entry *entry = from->entry, *slot;
	unsigned int class = kcache_class_of(entry->shape), new_class;
	struct kcache_draft draft = kcache_draft_of(entry);
	u32 rank = READ_ONCE(entry->rank);
	int err = kcache_store_admit(req, to);

	if (err)
		return err;
	new_class = kcache_class_of(kcache_draft_shape(&draft, name));
	slot = new_class == class ? entry : kcache_store_slot(req, to, new_class);
	if (!slot)
		return -EAGAIN;

	kcache_segment_change(to->seg);
	kcache_place_detach(from, &req->key, KCACHE_CAUSE_DEL);
	kcache_debug_delay();
	kcache_store_commit(to, name, &draft, slot);
	WRITE_ONCE(slot->rank, kcache_rank_used(req->cache, rank, false));
	if (slot != entry)
		kcache_slot_free(req->cache, entry, class);
	return 0;
}

static int apply_rename(struct kcache_request *req, struct kcache_place *from,
			struct kcache_place *to, const struct kcache_key *name)
{
	int err = kcache_gate(req->client, true, false);

	if (err)
		return err;
	/* The target first: were they one key, and it died in between, the source would dangle. */
	kcache_request_find(req, to, name, true);
	if (!kcache_request_find(req, from, &req->key, true))
		return -ENOENT;

	if (to->entry && req->op->flags & KCACHE_F_NX)
		err = -EEXIST;
	else if (to->entry != from->entry)
		err = move(req, from, to, name);
	if (err == -EAGAIN) {
		kcache_room_keep(&req->room, from->entry);
		req->room.keep_too = to->entry ? kcache_entry_version(to->entry) : 0;
	}
	kcache_reply_entry(req, 0, err ? from->entry : to->entry);
	return err;
}

static int try_rename(struct kcache_request *req, const struct kcache_key *name)
{
	const u32 positions[] = {
		kcache_hash_position(req->key.hash), kcache_hash_position(name->hash)
	};
	struct kcache_segment *segs[2];
	struct kcache_place from, to;
	int err = -ENOENT;

	kcache_reply_entry(req, 0, NULL);
	kcache_place_enter(&from, req->cache, name->db);
	kcache_place_enter(&to, req->cache, name->db);
	to.table = from.table;
	if (from.table) {
		kcache_table_lock_two(from.table, positions, segs);
		from.seg = segs[0];
		to.seg = segs[1];
		err = apply_rename(req, &from, &to, name);
		kcache_table_unlock_two(segs);
	}
	kcache_place_leave(&from);
	kcache_place_leave(&to);
	return err;
}

int kcache_rename(struct kcache_request *req)
{
	struct kcache_key name = { .len = req->op->value_len, .db = req->key.db };
	int err;

	name.bytes = kcache_buffer_fill(&req->in_buffer, req->op->value, name.len);
	if (IS_ERR(name.bytes))
		return PTR_ERR(name.bytes);
	name.hash = kcache_hash(req->cache, name.bytes, name.len);

	kcache_write_begin(req);
	req->room.urgent = true;
	do {
		err = try_rename(req, &name);
	} while (err == -EAGAIN && !(err = kcache_store_make_room(req, &name)));
	kcache_room_release(&req->room);
	return err;
}
