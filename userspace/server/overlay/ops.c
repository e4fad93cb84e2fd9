// SPDX-License-Identifier: MIT
/* The module's operations as <linux/kcache.h> describes them, carried out on the overlay. */
#include "entry.h"
#include "util/operands.h"

static struct expiry op_expiry(const struct kcache_op *op)
{
	return (struct expiry){ op->ttl_ms, op->flags & (KCACHE_F_ABSTIME | KCACHE_F_JITTER) };
}

static bool is_past(struct expiry expiry)
{
	return expiry.ttl_ms != KCACHE_NO_TTL && expiry_in_form(expiry, 0) <= 0;
}

static void set_expiry(struct entry *entry, struct expiry expiry, bool exact_if_counter)
{
	entry->has_expiry = true;
	entry->expiry = expiry;
	entry->exact_if_counter = exact_if_counter;
}

/* The key's TTL, in the form that @flags ask for. */
static int read_ttl(struct entry *entry, uint32_t flags, int64_t *ttl_ms)
{
	struct resp_str key = entry_key(entry);
	struct kcache_op op;
	int err;

	kcache_prep_db(0, &op, KCACHE_OP_STAT, key.ptr, key.len);
	op.flags = KCACHE_F_PEEK | (flags & KCACHE_F_ABSTIME);
	err = entry_read(entry, &op);
	*ttl_ms = op.reply.ttl_ms;
	return err;
}

/* KCACHE_F_IF_VERSION always holds: a key cannot change under the overlay without aborting it. */
static int apply_set(struct entry *entry, const struct kcache_op *op)
{
	struct expiry expiry = op_expiry(op);
	int exists = 0;

	/* A set that needs no answer from the cache can meet no conflict. */
	if (op->flags & (KCACHE_F_NX | KCACHE_F_XX | KCACHE_F_KEEP_TTL))
		exists = entry_exists(entry);
	if (exists < 0)
		return exists;
	if (op->flags & KCACHE_F_NX && exists)
		return -EEXIST;
	if (op->flags & KCACHE_F_XX && !exists)
		return -ENOENT;

	if (!(op->flags & KCACHE_F_KEEP_TTL && exists)) {
		if (is_past(expiry)) {
			entry_remove(entry, ENTRY_DELETED, 0);
			return 0;
		}
		/* A lock's TTL is exact. */
		if (op->flags & KCACHE_F_NX)
			expiry.flags |= KCACHE_F_JITTER;
		set_expiry(entry, expiry, false);
	}
	/* The server passes this flag on only from a key that has the mark. */
	entry->write_flags = op->flags & KCACHE_F_DISPOSABLE;
	return entry_set_value(entry, op_value(op));
}

/* The delete of a missing key is committed too, since it ends the key's lease. */
static int apply_del(struct entry *entry, const struct kcache_op *op)
{
	int exists = entry_exists(entry);

	if (exists < 0)
		return exists;
	entry_remove(entry, ENTRY_DELETED, op->flags & KCACHE_F_ASYNC);
	return exists ? 0 : -ENOENT;
}

static bool meets_ttl_condition(const struct kcache_op *op, int64_t old)
{
	bool endless = old == KCACHE_NO_TTL;

	if (op->flags & (endless ? KCACHE_F_XX | KCACHE_F_GT : KCACHE_F_NX))
		return false;
	if (op->flags & KCACHE_F_GT)
		return op->ttl_ms > old;
	return !(op->flags & KCACHE_F_LT) || endless || op->ttl_ms < old;
}

static int apply_expire(struct entry *entry, const struct kcache_op *op)
{
	int64_t old;
	int err = read_ttl(entry, op->flags, &old);

	if (err)
		return err;
	if (!meets_ttl_condition(op, old))
		return -EALREADY;
	if (is_past(op_expiry(op)))
		entry_remove(entry, ENTRY_DELETED, 0);
	else
		set_expiry(entry, op_expiry(op), true);
	return 0;
}

static int apply_persist(struct entry *entry)
{
	int64_t old;
	int err = read_ttl(entry, 0, &old);

	if (err)
		return err;
	if (old == KCACHE_NO_TTL)
		return -EALREADY;
	set_expiry(entry, NO_EXPIRY, false);
	return 0;
}

/* For an increment or an append. The server's create their keys without a TTL. */
static int create(struct entry *entry, struct resp_str value)
{
	set_expiry(entry, NO_EXPIRY, false);
	entry->write_flags = 0;
	return entry_set_value(entry, value);
}

static int apply_incr(struct entry *entry, struct kcache_op *op)
{
	enum entry_state state = entry->state;
	char digits[RESP_HEADER_MAX];
	int64_t value = 0, sum = 0;
	struct resp_str text;
	int err = entry_load(entry);
	bool missing = err == -ENOENT;

	if (err && !missing)
		return err;
	if (!missing && !resp_to_int(entry->value, &value))
		err = -EILSEQ;
	else
		err = __builtin_add_overflow(value, op->incr.by, &sum) ? -EOVERFLOW : 0;
	if (err) {
		/* A value that was only loaded is not to be written back. */
		entry->state = state;
		return err;
	}
	op->reply.number = sum;
	text = (struct resp_str){ digits, resp_format_number(digits, sum) - digits };
	return missing ? create(entry, text) : entry_set_value(entry, text);
}

static int apply_append(struct entry *entry, struct kcache_op *op)
{
	enum entry_state state = entry->state;
	int err = entry_load(entry);

	if (err == -ENOENT) {
		err = create(entry, op_value(op));
	} else if (!err && entry->value.len + op->value_len > KCACHE_VALUE_MAX) {
		entry->state = state;
		err = -EMSGSIZE;
	} else if (!err) {
		err = entry_append(entry, op_value(op));
	}
	op->reply.size = (int)entry->value.len;
	return err;
}

static int move_value(struct entry *from, struct entry *to)
{
	int64_t deadline;
	int err = entry_load(from);

	if (!err && !from->has_expiry) {
		err = read_ttl(from, KCACHE_F_ABSTIME, &deadline);
		set_expiry(from, exact_deadline(deadline), false);
	}
	if (err)
		return err;
	entry_remove(to, ENTRY_SET, from->write_flags);
	set_expiry(to, from->expiry, from->exact_if_counter);
	to->value = from->value;
	to->copy = from->copy;
	from->copy = (struct resp_buf){};
	entry_remove(from, ENTRY_DELETED, 0);
	return 0;
}

static int apply_rename(const struct entry *source, const struct kcache_op *op)
{
	size_t number = source->number;
	struct entry *to = entry_find(op->db, op_value(op)), *from;
	int exists;

	if (!to)
		return -ENOMEM;
	from = entry_at(to->database, number);
	exists = entry_exists(from);
	if (exists <= 0)
		return exists ? exists : -ENOENT;
	exists = op->flags & KCACHE_F_NX ? entry_exists(to) : 0;
	if (exists)
		return exists < 0 ? exists : -EEXIST;
	return from == to ? 0 : move_value(from, to);
}

static int apply_write(struct entry *entry, struct kcache_op *op)
{
	switch (op->opcode) {
	case KCACHE_OP_SET:
		return apply_set(entry, op);
	case KCACHE_OP_DEL:
		return apply_del(entry, op);
	case KCACHE_OP_EXPIRE:
		return apply_expire(entry, op);
	case KCACHE_OP_PERSIST:
		return apply_persist(entry);
	case KCACHE_OP_INCR:
		return apply_incr(entry, op);
	case KCACHE_OP_APPEND:
		return apply_append(entry, op);
	case KCACHE_OP_RENAME:
		return apply_rename(entry, op);
	default:
		return -EOPNOTSUPP;
	}
}

/* For KCACHE_F_GET. */
static int copy_old_value(struct entry *entry, struct kcache_op *op)
{
	struct resp_str key = entry_key(entry);
	struct kcache_op get;
	int result;

	kcache_prep_db(0, &get, KCACHE_OP_GET, key.ptr, key.len);
	get.buf = op->buf;
	get.buf_len = op->buf_len;
	result = entry_read(entry, &get);
	op->reply.size = result == -ENOENT ? -1 : get.reply.size;
	return result == -ENOENT ? 0 : MIN(result, 0);
}

static int exec_on_key(struct kcache_op *op)
{
	struct entry *entry = entry_find(op->db, op_key(op));
	int err;

	if (!entry)
		return -ENOMEM;
	if (op->opcode == KCACHE_OP_GET || op->opcode == KCACHE_OP_STAT)
		return entry_read(entry, op);
	err = op->flags & KCACHE_F_GET ? copy_old_value(entry, op) : 0;
	return err ? err : apply_write(entry, op);
}

static void flush_database(struct database *database, uint32_t flags)
{
	for (size_t i = 0; i < database->entries.count; i++)
		entry_remove(entry_at(database, i), ENTRY_FLUSHED, 0);
	database->flushed = true;
	database->flush_flags = flags & KCACHE_F_ASYNC;
	overlay.used |= 1U << database->number;
}

static int apply_flush(const struct kcache_op *op)
{
	for (unsigned int db = 0; db < KCACHE_DATABASES; db++) {
		if (db == op->db || op->flags & KCACHE_F_ALL)
			flush_database(overlay_database(db), op->flags);
	}
	return 0;
}

static int apply_swap(const struct kcache_op *op)
{
	uint8_t first = overlay.placed[op->db];

	overlay.placed[op->db] = overlay.placed[op->other_db];
	overlay.placed[op->other_db] = first;
	overlay.swapped = true;
	return 0;
}

/* A scan, or the choice of a random key. */
static int list_keys(struct kcache_op *op)
{
	const struct database *database = overlay_database(op->db);
	unsigned int db = op->db;
	int result;

	if (database->flushed) {
		op->reply.cursor = 0;
		return op->opcode == KCACHE_OP_SCAN ? 0 : -ENOENT;
	}
	op->db = database->number;
	result = kcache_exec(server.cache, op);
	op->db = db;
	return result < 0 && result != -ENOENT ? overlay_abort(result) : result;
}

int overlay_exec(struct kcache_op *op)
{
	if (overlay.error)
		op->reply.result = -EAGAIN;
	else if (op->opcode == KCACHE_OP_FLUSH)
		op->reply.result = apply_flush(op);
	else if (op->opcode == KCACHE_OP_SWAP)
		op->reply.result = apply_swap(op);
	else if (op->opcode == KCACHE_OP_SCAN || op->opcode == KCACHE_OP_RANDOM)
		op->reply.result = list_keys(op);
	else
		op->reply.result = exec_on_key(op);
	return op->reply.result;
}

bool overlay_has_removed(unsigned int db, struct resp_str key)
{
	const struct database *database = overlay_database(db);
	ssize_t number = keymap_find(&database->entries, key);

	return number >= 0 && entry_at(database, number)->state == ENTRY_DELETED;
}

int overlay_visit_added(unsigned int db, kcache_key_fn *visit, void *arg)
{
	const struct database *database = overlay_database(db);
	int result = 0;

	for (size_t i = 0; i < database->entries.count && !result; i++) {
		struct entry *entry = entry_at(database, i);
		int existed = entry->state == ENTRY_SET ? entry_existed(entry) : 1;

		if (existed < 0)
			return existed;
		if (!existed)
			result = visit(entry_key(entry).ptr, entry_key(entry).len, arg);
	}
	return result;
}

int64_t overlay_count(unsigned int db)
{
	const struct database *database = overlay_database(db);
	uint64_t in_cache = 0;
	int64_t growth = 0;
	int err = 0;

	if (!database->flushed)
		err = kcache_count(server.cache, database->number, &in_cache, NULL);
	if (err)
		return err;
	for (size_t i = 0; i < database->entries.count; i++) {
		struct entry *entry = entry_at(database, i);
		int existed = entry_existed(entry);

		if (existed < 0)
			return existed;
		growth += entry_exists(entry) - existed;
	}
	return MAX((int64_t)in_cache + growth, 0);
}
