// SPDX-License-Identifier: MIT
/* Operations on keys. Reads keep the GIL: they never wait, and handing it over would cost more. */
#include "handle.h"

#define BATCH		64
#define BATCH_VALUE	(SCRATCH_BYTES / BATCH)
#define SCAN_KEYS	256
/* Most values are no longer. */
#define FIRST_READ	4096

static PyObject *absent_or_error(ssize_t err, PyObject *absent)
{
	return err == -ENOENT ? Py_NewRef(absent) : raise_errno(err);
}

static int exec_op(struct handle *self, struct kcache_op *op)
{
	PyThreadState *thread;

	if (op->opcode == KCACHE_OP_GET || op->opcode == KCACHE_OP_STAT)
		return kcache_exec(self->cache, op);
	thread = handle_call_begin(self);
	kcache_exec(self->cache, op);
	handle_call_end(self, thread);
	return op->reply.result;
}

/*
 * Run an operation that returns a value, first with @room for that. A longer one is read straight
 * into its object. Returns None if the operation has failed or found no value.
 */
static PyObject *exec_for_value(struct handle *self, struct kcache_op *op, Py_ssize_t room)
{
	for (bool retried = false; handle_is_open(self); retried = true) {
		PyObject *buffer = PyBytes_FromStringAndSize(NULL, room);
		int result;

		if (!buffer)
			return NULL;
		kcache_op_buf(op, PyBytes_AsString(buffer), room);
		result = exec_op(self, op);
		if (op->reply.size >= 0 && (result >= 0 || kcache_means_no(result)))
			return take_head(buffer, op->reply.size);
		Py_DECREF(buffer);
		if (result != -ENOBUFS)
			return Py_NewRef(Py_None);
		room = (Py_ssize_t)room_for(op->reply.size, retried);
	}
	return NULL;
}

/* @size is what the value had when it was last seen, or 0. */
static PyObject *get_large(struct handle *self, const struct bytes *key, Py_ssize_t size,
			   PyObject *absent)
{
	struct kcache_op op;
	PyObject *value;

	kcache_prep(self->cache, &op, KCACHE_OP_GET, key->data, key->len);
	value = exec_for_value(self, &op, size);
	if (value != Py_None)
		return value;
	Py_DECREF(value);
	return absent_or_error(op.reply.result, absent);
}

/* Finishes a read whose result was @len, with the value at @data if it had room there. */
static inline PyObject *value_read(struct handle *self, const struct bytes *key, const char *data,
				   ssize_t len, Py_ssize_t size, PyObject *absent)
{
	if (len >= 0)
		return PyBytes_FromStringAndSize(data, len);
	return len == -ENOBUFS ? get_large(self, key, size, absent) : absent_or_error(len, absent);
}

static bool are_get_arguments(Py_ssize_t count, PyObject *names)
{
	if (!names)
		return count == 1 || count == 2;
	return count == 1 && PyTuple_Size(names) == 1 &&
	       !PyUnicode_CompareWithASCIIString(PyTuple_GetItem(names, 0), "default");
}

PyObject *handle_get(struct handle *self, PyObject *const *args, Py_ssize_t count, PyObject *names)
{
	struct bytes key;
	ssize_t len;

	if (!are_get_arguments(count, names))
		return PyErr_Format(PyExc_TypeError, "get() takes a key and an optional default");
	if (!to_bytes(args[0], &key) || !handle_is_open(self))
		return NULL;
	len = kcache_get(self->cache, key.data, key.len, self->scratch, SCRATCH_BYTES);
	return value_read(self, &key, self->scratch, len, 0, count == 2 || names ? args[1] : Py_None);
}

static Py_ssize_t batch_len(PyObject *keys, Py_ssize_t first)
{
	Py_ssize_t left = PyTuple_Size(keys) - first;

	return left < BATCH ? left : BATCH;
}

static bool get_batch(struct handle *self, PyObject *keys, Py_ssize_t first, PyObject *values)
{
	Py_ssize_t count = batch_len(keys, first);
	struct kcache_op ops[BATCH];
	struct bytes key[BATCH];
	int err;

	for (Py_ssize_t i = 0; i < count; i++) {
		if (!to_bytes(PyTuple_GetItem(keys, first + i), &key[i]))
			return false;
		kcache_prep_get(self->cache, &ops[i], key[i].data, key[i].len,
				self->scratch + i * BATCH_VALUE, BATCH_VALUE);
	}
	err = kcache_submit(self->cache, ops, count);
	for (Py_ssize_t i = 0; i < count; i++) {
		PyObject *value = value_read(self, &key[i], self->scratch + i * BATCH_VALUE,
					     err ? err : ops[i].reply.result, ops[i].reply.size, Py_None);

		if (!value || PyList_SetItem(values, first + i, value))
			return false;
	}
	return true;
}

PyObject *handle_get_many(struct handle *self, PyObject *iterable)
{
	PyObject *keys = PySequence_Tuple(iterable);
	PyObject *values = keys ? PyList_New(PyTuple_Size(keys)) : NULL;

	for (Py_ssize_t first = 0; values && first < PyTuple_Size(keys); first += BATCH)
		if (!handle_is_open(self) || !get_batch(self, keys, first, values))
			Py_CLEAR(values);
	Py_XDECREF(keys);
	return values;
}

/* One operation on each of many keys. */
struct writes {
	unsigned int opcode;
	unsigned int flags;
	long long ttl_ms;
	PyObject *keys;
	PyObject *values;	/* one for each key, or NULL */
	PyObject *refusals;	/* the index and result of each write that failed */
};

static bool prep_write(struct handle *self, const struct writes *writes, Py_ssize_t index,
		       struct kcache_op *op)
{
	struct bytes key, value;
	PyObject *item;

	if (!to_bytes(PyTuple_GetItem(writes->keys, index), &key))
		return false;
	kcache_prep(self->cache, op, writes->opcode, key.data, key.len);
	op->flags = writes->flags;
	op->ttl_ms = writes->ttl_ms;
	if (!writes->values)
		return true;
	item = PyTuple_GetItem(writes->values, index);
	if (!item || !to_bytes(item, &value))
		return false;
	kcache_op_value(op, value.data, value.len);
	return true;
}

static bool write_batch(struct handle *self, const struct writes *writes, Py_ssize_t first)
{
	Py_ssize_t count = batch_len(writes->keys, first);
	struct kcache_op ops[BATCH];
	PyThreadState *thread;
	int err;

	for (Py_ssize_t i = 0; i < count; i++)
		if (!prep_write(self, writes, first + i, &ops[i]))
			return false;
	thread = handle_call_begin(self);
	err = kcache_submit(self->cache, ops, count);
	handle_call_end(self, thread);
	if (err) {
		raise_errno(err);
		return false;
	}
	for (Py_ssize_t i = 0; i < count; i++) {
		int result = ops[i].reply.result;

		if (result < 0 &&
		    list_append_new(writes->refusals, Py_BuildValue("ni", first + i, result)))
			return false;
	}
	return true;
}

PyObject *handle_write_many(struct handle *self, PyObject *args)
{
	struct writes writes = { 0 };

	if (!PyArg_ParseTuple(args, "IO!I|LO!", &writes.opcode, &PyTuple_Type, &writes.keys,
			      &writes.flags, &writes.ttl_ms, &PyTuple_Type, &writes.values))
		return NULL;
	writes.refusals = PyList_New(0);
	for (Py_ssize_t first = 0; writes.refusals && first < PyTuple_Size(writes.keys); first += BATCH)
		if (!handle_is_open(self) || !write_batch(self, &writes, first))
			Py_CLEAR(writes.refusals);
	return writes.refusals;
}

/*
 * From the opcode, key, flags, ttl_ms, value, version and operands, of which the last may be
 * left out. PyArg_ParseTuple() would cost as much as a set does.
 */
static bool prep_from_arguments(struct handle *self, PyObject *const *args, Py_ssize_t count,
				struct kcache_op *op)
{
	enum { OPCODE, KEY, FLAGS, TTL, VALUE, VERSION, OPERANDS, END = OPERANDS + 3 };
	struct bytes key, value = { 0 };

	if (count <= KEY || count > END) {
		PyErr_SetString(PyExc_TypeError, "an operation takes 2 to 9 arguments");
		return false;
	}
	if (!to_bytes(args[KEY], &key) || (count > VALUE && !to_bytes(args[VALUE], &value)))
		return false;
	kcache_prep_db(0, op, PyLong_AsLong(args[OPCODE]), key.data, key.len);
	if (value.len)
		kcache_op_value(op, value.data, value.len);
	if (count > FLAGS)
		op->flags = PyLong_AsLong(args[FLAGS]);
	if (count > TTL)
		op->ttl_ms = PyLong_AsLongLong(args[TTL]);
	if (count > VERSION && !PyErr_Occurred())
		op->version = PyLong_AsUnsignedLongLongMask(args[VERSION]);
	for (Py_ssize_t i = OPERANDS; i < count && !PyErr_Occurred(); i++)
		op->args[i - OPERANDS] = PyLong_AsLongLong(args[i]);
	/* A number's __index__() may have closed the handle. */
	if (PyErr_Occurred() || !handle_is_open(self))
		return false;
	op->db = kcache_db(self->cache);
	return true;
}

PyObject *handle_exec(struct handle *self, PyObject *const *args, Py_ssize_t count)
{
	struct kcache_op op;
	PyObject *returned;

	if (!prep_from_arguments(self, args, count, &op))
		return NULL;
	if (op.opcode == KCACHE_OP_GET || op.flags & KCACHE_F_GET) {
		returned = exec_for_value(self, &op, FIRST_READ);
		if (!returned)
			return NULL;
	} else {
		exec_op(self, &op);
		returned = Py_NewRef(Py_None);
	}
	if (op.reply.result < 0 && !kcache_means_no(op.reply.result)) {
		Py_DECREF(returned);
		return raise_error(make_error(self->cache, op.reply.result));
	}
	return Py_BuildValue("iNKLLi", op.reply.result, returned, op.reply.version, op.reply.ttl_ms,
			     op.reply.number, op.reply.size);
}

/* The same, for a caller that needs only to know whether the answer is yes. */
PyObject *handle_apply(struct handle *self, PyObject *const *args, Py_ssize_t count)
{
	struct kcache_op op;
	int result;

	if (!prep_from_arguments(self, args, count, &op))
		return NULL;
	result = exec_op(self, &op);
	if (result < 0 && !kcache_means_no(result))
		return raise_error(make_error(self->cache, result));
	return Py_NewRef(result < 0 ? Py_False : Py_True);
}

static int append_key(const void *key, size_t key_len, void *list)
{
	return list_append_new(list, PyBytes_FromStringAndSize(key, (Py_ssize_t)key_len));
}

PyObject *handle_scan(struct handle *self, PyObject *args)
{
	PyObject *keys, *result = NULL;
	unsigned long long cursor;
	struct bytes prefix;
	struct kcache_op op;
	void *page;
	int len;

	if (!PyArg_ParseTuple(args, "O&K", to_bytes, &prefix, &cursor) || !handle_is_open(self))
		return NULL;
	kcache_prep(self->cache, &op, KCACHE_OP_SCAN, prefix.data, prefix.len);
	op.scan.cursor = cursor;
	op.scan.count = SCAN_KEYS;
	len = kcache_exec_alloc(self->cache, &op, &page);
	if (len < 0)
		return raise_errno(len);
	keys = PyList_New(0);
	if (keys && !kcache_scan_page(page, len, append_key, keys))
		result = Py_BuildValue("KO", op.reply.cursor, keys);
	Py_XDECREF(keys);
	free(page);
	return result;
}
