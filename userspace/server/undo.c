// SPDX-License-Identifier: MIT
#include "undo.h"

#include <errno.h>

#include "room.h"
#include "store.h"

/* Its name in undo.keys is its database's number, as one byte, and then the key. */
struct saved_key {
	struct item old;	/* its bytes lie in undo.values */
	size_t old_at;
	uint64_t version;	/* that the last write left */
	bool written;
};

static struct undo *innermost;

static unsigned int db_in(struct resp_str name)
{
	return (unsigned char)name.ptr[0];
}

static struct resp_str key_in(struct resp_str name)
{
	return (struct resp_str){ name.ptr + 1, name.len - 1 };
}

static bool changes_its_key(const struct kcache_op *op)
{
	return op->opcode >= KCACHE_OP_SET && op->opcode <= KCACHE_OP_RENAME;
}

static int add_key(struct undo *undo, unsigned int db, struct resp_str key, size_t *number)
{
	static char name[1 + KCACHE_KEY_MAX];
	ssize_t added;

	if (key.len > KCACHE_KEY_MAX)
		return -ENAMETOOLONG;
	name[0] = (char)db;
	memcpy(name + 1, key.ptr, key.len);
	added = keymap_add(&undo->keys, (struct resp_str){ name, 1 + key.len });
	*number = added;
	return added < 0 ? -ENOMEM : 0;
}

static int keep_value(struct undo *undo, struct saved_key *saved, const struct item *old)
{
	saved->old = (struct item){ NULL, old->len, old->version, old->deadline };
	saved->old_at = undo->values.len;
	if (saved->old_at + old->len > server.max_buffers)
		return -ENOMEM;
	resp_put_raw(&undo->values, old->data, old->len);
	return undo->values.failed ? -ENOMEM : 0;
}

static int keep_large_value(struct undo *undo, struct saved_key *saved, const struct kcache_op *get)
{
	SCOPED_ITEM(old);

	/* An append or a new TTL should not cost a copy of the whole value without need. */
	if (undo->most_writes && room_is_ample(undo->most_writes, undo->most_bytes))
		return -ECANCELED;
	undo->most_writes = 0;
	return item_load(&old, get->db, op_key(get), KCACHE_F_PEEK) ?: keep_value(undo, saved, &old);
}

/* This borrows the batch's slots, which hold nothing until it has run. */
static int read_keys(struct undo *undo, size_t first, size_t count)
{
	static struct kcache_op gets[BATCH_MAX];
	int err;

	for (size_t i = 0; i < count; i++) {
		struct resp_str name = keymap_key(&undo->keys, first + i), key = key_in(name);

		kcache_prep_db(db_in(name), &gets[i], KCACHE_OP_GET, key.ptr, key.len);
		gets[i].flags = KCACHE_F_PEEK | KCACHE_F_ABSTIME;
		kcache_op_buf(&gets[i], batch.slots[i], SLOT_SIZE);
	}
	err = kcache_submit(server.cache, gets, count);
	for (size_t i = 0; i < count && !err; i++) {
		struct saved_key *saved = keymap_value(&undo->keys, first + i);
		const struct kcache_reply *reply = &gets[i].reply;

		if (reply->result >= 0)
			err = keep_value(undo, saved, &(struct item){ batch.slots[i], reply->result,
								      reply->version, reply->ttl_ms });
		else if (reply->result == -ENOBUFS)
			err = keep_large_value(undo, saved, &gets[i]);
		else if (reply->result != -ENOENT)
			err = reply->result;
	}
	return err;
}

static int save_keys(struct undo *undo, const struct kcache_op *ops, size_t count)
{
	size_t known = undo->keys.count;
	int err = 0;

	for (size_t i = 0; i < count && !err; i++) {
		const struct kcache_op *op = &ops[i];

		if (op->opcode == KCACHE_OP_FLUSH)
			err = -EOPNOTSUPP;
		else if (changes_its_key(op))
			err = add_key(undo, op->db, op_key(op), &undo->running[i].key);
		if (!err && op->opcode == KCACHE_OP_RENAME)
			err = add_key(undo, op->db, op_value(op), &undo->running[i].new_name);
	}
	for (; known < undo->keys.count && !err; known += BATCH_MAX)
		err = read_keys(undo, known, MIN(undo->keys.count - known, BATCH_MAX));
	return err;
}

int undo_prepare(const struct kcache_op *ops, size_t count)
{
	for (struct undo *undo = innermost; undo; undo = undo->outer) {
		int err;

		if (undo->abandoned)
			continue;
		if (undo->refusals != room_refusals)
			return -ENOSPC;
		err = save_keys(undo, ops, count);
		if (err && undo->required)
			return err;
		undo->abandoned = err;
	}
	return 0;
}

static void note_version(struct undo *undo, size_t number, uint64_t version)
{
	struct saved_key *saved = keymap_value(&undo->keys, number);

	saved->version = version;
	saved->written = true;
}

void undo_notice(const struct kcache_op *ops, size_t count)
{
	for (struct undo *undo = innermost; undo; undo = undo->outer) {
		for (size_t i = 0; i < count && !undo->abandoned; i++) {
			bool renames = ops[i].opcode == KCACHE_OP_RENAME;

			if (ops[i].reply.result < 0 || !changes_its_key(&ops[i]))
				continue;
			note_version(undo, undo->running[i].key, renames ? 0 : ops[i].reply.version);
			if (renames)
				note_version(undo, undo->running[i].new_name, ops[i].reply.version);
		}
	}
}

void undo_begin(struct undo *undo)
{
	undo->keys.value_size = sizeof(struct saved_key);
	undo->abandoned = false;
	undo->refusals = room_refusals;
	undo->outer = innermost;
	innermost = undo;
}

void undo_commit(struct undo *undo)
{
	innermost = undo->outer;
	keymap_clear(&undo->keys);
	resp_buf_free(&undo->values);
}

/* Backwards, so that each old value finds the room that it left. Later writes by others stay. */
static bool put_back(struct undo *undo)
{
	bool whole = true;

	for (size_t i = undo->keys.count; i--;) {
		struct saved_key *saved = keymap_value(&undo->keys, i);
		struct resp_str name = keymap_key(&undo->keys, i);
		int err;

		if (!saved->written)
			continue;
		saved->old.data = saved->old.len ? undo->values.data + saved->old_at : NULL;
		err = store_restore(db_in(name), key_in(name), &saved->version, &saved->old);
		saved->written = err && err != -ECANCELED;
		whole &= !saved->written;
	}
	return whole;
}

bool undo_roll_back(struct undo *undo)
{
	bool whole;

	innermost = undo->outer;
	/* A key that was written twice may hold the room of one that comes after it. */
	whole = put_back(undo);
	if (!whole)
		whole = put_back(undo);
	undo_commit(undo);
	return whole;
}
