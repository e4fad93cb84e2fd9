// SPDX-License-Identifier: MIT
/* One key in the overlay: reading it through from the cache, and holding its new value. */
#include "entry.h"
#include "server/watch.h"

/* What a key reports that the overlay has written. It only has to differ from a missing key's. */
#define OWN_VERSION UINT64_MAX

struct entry *entry_find(unsigned int db, struct resp_str key)
{
	struct database *database = overlay_database(db);
	size_t known = database->entries.count;
	ssize_t number = -ENOMEM;
	struct entry *entry;

	overlay.used |= 1U << database->number;
	if (overlay.key_bytes <= server.half_ram)
		number = keymap_add(&database->entries, key);
	if (number < 0) {
		overlay_abort(-ENOMEM);
		return NULL;
	}
	entry = entry_at(database, number);
	if ((size_t)number == known) {
		entry->database = database;
		entry->number = number;
		entry->state = database->flushed ? ENTRY_FLUSHED : ENTRY_UNCHANGED;
		overlay.key_bytes += sizeof(*entry) + sizeof(struct kcache_op) + key.len;
	}
	return entry;
}

/* Run a get or a stat in the cache, whatever the overlay holds, and observe the version. */
static int read_cache(struct entry *entry, struct kcache_op *op)
{
	unsigned int db = op->db;
	uint64_t version;
	int result;

	op->db = entry->database->number;
	result = kcache_exec(server.cache, op);
	op->db = db;
	if (result < 0 && result != -ENOENT && result != -ENOBUFS)
		return overlay_abort(result);

	version = result == -ENOENT ? 0 : op->reply.version;
	watch_notice_version(entry->database->number, entry_key(entry), version);
	if (entry->observed && entry->version != version) {
		overlay_abort(-ECANCELED);
		/* Not -ECANCELED, at which a command would read its key again. */
		return -EAGAIN;
	}
	entry->observed = true;
	entry->version = version;
	return result;
}

static int stat_cache(struct entry *entry, struct kcache_op *op, uint32_t flags)
{
	struct resp_str key = entry_key(entry);

	kcache_prep_db(0, op, KCACHE_OP_STAT, key.ptr, key.len);
	op->flags = flags | KCACHE_F_PEEK;
	return read_cache(entry, op);
}

int entry_existed(struct entry *entry)
{
	struct kcache_op op;
	int result;

	if (entry->database->flushed)
		return 0;
	result = entry->observed ? 0 : stat_cache(entry, &op, 0);
	if (result < 0 && result != -ENOENT)
		return result;
	return entry->version != 0;
}

int entry_exists(struct entry *entry)
{
	if (entry->state == ENTRY_UNCHANGED)
		return entry_existed(entry);
	return entry->state == ENTRY_SET;
}

int64_t expiry_in_form(struct expiry expiry, uint32_t flags)
{
	struct timespec now;
	int64_t now_ms;

	if (expiry.ttl_ms == KCACHE_NO_TTL || !((expiry.flags ^ flags) & KCACHE_F_ABSTIME))
		return expiry.ttl_ms;
	now = overlay_clock();
	now_ms = now.tv_sec * 1000LL + now.tv_nsec / 1000000;
	return flags & KCACHE_F_ABSTIME ? expiry.ttl_ms + now_ms : expiry.ttl_ms - now_ms;
}

/* The bytes that a get asks for, into its buffer. A range's offset is never negative here. */
static int copy_out(struct resp_str value, const struct kcache_op *op)
{
	size_t offset = 0, len = value.len;

	if (op->flags & KCACHE_F_RANGE) {
		offset = MIN((size_t)op->offset, value.len);
		len = MIN(value.len - offset, op->buf_len);
	}
	if (len > op->buf_len)
		return -ENOBUFS;
	if (len)
		memcpy((void *)(uintptr_t)op->buf, value.ptr + offset, len);
	return (int)len;
}

static int read_own_value(struct entry *entry, struct kcache_op *op)
{
	struct kcache_op stat;

	op->reply = (struct kcache_reply){ .size = (int)entry->value.len, .version = OWN_VERSION };
	if (op->flags & KCACHE_F_MARKS && entry->write_flags & KCACHE_F_DISPOSABLE)
		op->reply.marks = KCACHE_MARK_DISPOSABLE;
	if (!entry->has_expiry) {
		int err = stat_cache(entry, &stat, op->flags & KCACHE_F_ABSTIME);

		if (err)
			return err;
		op->reply.ttl_ms = stat.reply.ttl_ms;
	}
	return op->opcode == KCACHE_OP_GET ? copy_out(entry->value, op) : 0;
}

int entry_read(struct entry *entry, struct kcache_op *op)
{
	int result;

	switch (entry->state) {
	case ENTRY_UNCHANGED:
		result = read_cache(entry, op);
		break;
	case ENTRY_SET:
		result = read_own_value(entry, op);
		break;
	default:
		op->reply = (struct kcache_reply){ .size = -1, .ttl_ms = KCACHE_NO_TTL };
		return -ENOENT;
	}
	if (entry->has_expiry)
		op->reply.ttl_ms = expiry_in_form(entry->expiry, op->flags);
	return result;
}

static void drop_copy(struct entry *entry)
{
	if (!entry->copy.data)
		return;
	overlay.copy_bytes -= entry->copy.room;
	resp_buf_free(&entry->copy);
}

/* Room for @more bytes after those of the entry's copy, or NULL. */
static char *reserve_copy(struct entry *entry, size_t more)
{
	size_t room = entry->copy.room;
	char *to = NULL;

	if (overlay.copy_bytes - room + entry->copy.len + more <= server.max_buffers)
		to = resp_buf_reserve(&entry->copy, more);
	if (!to)
		overlay_abort(-ENOMEM);
	overlay.copy_bytes += entry->copy.room - room;
	return to;
}

static int extend_copy(struct entry *entry, struct resp_str more)
{
	if (!reserve_copy(entry, more.len))
		return -ENOMEM;
	resp_put_raw(&entry->copy, more.ptr, more.len);
	entry->value = (struct resp_str){ entry->copy.data, entry->copy.len };
	return 0;
}

int entry_set_value(struct entry *entry, struct resp_str value)
{
	entry->state = ENTRY_SET;
	drop_copy(entry);
	if ((uintptr_t)value.ptr - (uintptr_t)overlay.lasting.ptr >= overlay.lasting.len)
		return extend_copy(entry, value);
	entry->value = value;
	return 0;
}

int entry_append(struct entry *entry, struct resp_str more)
{
	int err = entry->copy.data ? 0 : extend_copy(entry, entry->value);

	return err ? err : extend_copy(entry, more);
}

int entry_load(struct entry *entry)
{
	struct resp_str key = entry_key(entry);
	struct kcache_op op;
	size_t size = 0;
	int result;

	if (entry->state != ENTRY_UNCHANGED)
		return entry->state == ENTRY_SET ? 0 : -ENOENT;
	if (entry->observed && !entry->version)
		return -ENOENT;
	kcache_prep_db(0, &op, KCACHE_OP_GET, key.ptr, key.len);
	op.flags = KCACHE_F_PEEK | KCACHE_F_MARKS;
	entry->copy.len = 0;
	/* The smallest copy takes any number. A second try has the size, or finds a conflict. */
	do {
		if (!reserve_copy(entry, size))
			return -ENOMEM;
		kcache_op_buf(&op, entry->copy.data, entry->copy.room);
		result = read_cache(entry, &op);
		size = op.reply.size;
	} while (result == -ENOBUFS);
	if (result < 0)
		return result;

	entry->state = ENTRY_SET;
	entry->copy.len = result;
	entry->value = (struct resp_str){ entry->copy.data, result };
	entry->write_flags = op.reply.marks & KCACHE_MARK_DISPOSABLE ? KCACHE_F_DISPOSABLE : 0;
	return 0;
}

void entry_remove(struct entry *entry, enum entry_state state, uint32_t flags)
{
	drop_copy(entry);
	entry->state = state;
	entry->has_expiry = false;
	entry->write_flags = flags;
}
