// SPDX-License-Identifier: MIT
/* kcache._native: libkcache for Python. kcache/__init__.py gives it its manners. */
#define Py_LIMITED_API 0x030b0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdlib.h>

#include "kcache.h"

#define BATCH		64
#define BATCH_VALUE	4096
#define SCRATCH		(BATCH * BATCH_VALUE)

struct handle {
	PyObject ob_base;
	struct kcache *cache;
	unsigned int calls;	/* that have let go of the GIL: closing waits for the last */
	bool closed;
	char *scratch;		/* the GIL guards it */
};

static PyObject *raise_errno(long err)
{
	PyObject *args = Py_BuildValue("ls", -err, kcache_strerror((int)err));

	if (args)
		PyErr_SetObject(PyExc_OSError, args);
	Py_XDECREF(args);
	return NULL;
}

static PyObject *number_or_raise(long ret)
{
	return ret < 0 ? raise_errno(ret) : PyLong_FromLong(ret);
}

static bool is_open(const struct handle *self)
{
	if (self->cache && !self->closed)
		return true;
	PyErr_SetString(PyExc_ValueError, "the cache is closed");
	return false;
}

static void close_if_idle(struct handle *self)
{
	if (self->closed && !self->calls) {
		kcache_close(self->cache);
		self->cache = NULL;
	}
}

static PyThreadState *call_begin(struct handle *self)
{
	self->calls++;
	return PyEval_SaveThread();
}

static void call_end(struct handle *self, PyThreadState *thread)
{
	PyEval_RestoreThread(thread);
	self->calls--;
	close_if_idle(self);
}

/* The bytes of a str or bytes, which last as long as it does. */
static const char *bytes_of(PyObject *object, Py_ssize_t *len)
{
	char *bytes;

	if (PyUnicode_Check(object))
		return PyUnicode_AsUTF8AndSize(object, len);
	return PyBytes_AsStringAndSize(object, &bytes, len) ? NULL : bytes;
}

static PyObject *read_value(struct handle *self, const char *key, Py_ssize_t key_len, bool small)
{
	ssize_t len = small ? kcache_get(self->cache, key, key_len, self->scratch, SCRATCH) : -ENOBUFS;
	PyObject *result;
	void *value;

	if (len >= 0)
		return PyBytes_FromStringAndSize(self->scratch, len);
	if (len == -ENOBUFS)
		len = kcache_get_alloc(self->cache, key, key_len, &value);
	if (len < 0)
		return len == -ENOENT ? Py_NewRef(Py_None) : raise_errno(len);
	result = PyBytes_FromStringAndSize(value, len);
	free(value);
	return result;
}

/* Reads keep the GIL: they never wait, and handing it over would cost more than they do. */
static PyObject *handle_get(struct handle *self, PyObject *key_object)
{
	Py_ssize_t key_len;
	const char *key = bytes_of(key_object, &key_len);

	return key && is_open(self) ? read_value(self, key, key_len, true) : NULL;
}

static Py_ssize_t batch_len(PyObject *keys, Py_ssize_t first)
{
	Py_ssize_t left = PyTuple_Size(keys) - first;

	return left < BATCH ? left : BATCH;
}

static bool get_batch(struct handle *self, PyObject *keys, Py_ssize_t first, PyObject *values)
{
	Py_ssize_t count = batch_len(keys, first), key_len[BATCH];
	struct kcache_op ops[BATCH];
	const char *key[BATCH];
	int err;

	for (Py_ssize_t i = 0; i < count; i++) {
		key[i] = bytes_of(PyTuple_GetItem(keys, first + i), &key_len[i]);
		if (!key[i])
			return false;
		kcache_prep_get(self->cache, &ops[i], key[i], key_len[i],
				self->scratch + i * BATCH_VALUE, BATCH_VALUE);
	}
	err = kcache_submit(self->cache, ops, count);
	for (Py_ssize_t i = 0; i < count; i++) {
		int len = err ? err : ops[i].reply.result;
		PyObject *value;

		if (len >= 0)
			value = PyBytes_FromStringAndSize(self->scratch + i * BATCH_VALUE, len);
		else if (len == -ENOBUFS)
			value = read_value(self, key[i], key_len[i], false);
		else
			value = len == -ENOENT ? Py_NewRef(Py_None) : raise_errno(len);
		if (!value || PyList_SetItem(values, first + i, value))
			return false;
	}
	return true;
}

static PyObject *handle_get_many(struct handle *self, PyObject *iterable)
{
	PyObject *keys = PySequence_Tuple(iterable);
	PyObject *values = keys ? PyList_New(PyTuple_Size(keys)) : NULL;

	for (Py_ssize_t first = 0; values && first < PyTuple_Size(keys); first += BATCH)
		if (!is_open(self) || !get_batch(self, keys, first, values))
			Py_CLEAR(values);
	Py_XDECREF(keys);
	return values;
}

static bool set_batch(struct handle *self, PyObject *keys, PyObject *values, Py_ssize_t first,
		      int64_t ttl_ms)
{
	Py_ssize_t count = batch_len(keys, first), key_len, value_len;
	struct kcache_op ops[BATCH];
	PyThreadState *thread;
	int err;

	for (Py_ssize_t i = 0; i < count; i++) {
		const char *key = bytes_of(PyTuple_GetItem(keys, first + i), &key_len);
		PyObject *item = key ? PyTuple_GetItem(values, first + i) : NULL;
		const char *value = item ? bytes_of(item, &value_len) : NULL;

		if (!value)
			return false;
		kcache_prep_set(self->cache, &ops[i], key, key_len, value, value_len, ttl_ms);
	}
	thread = call_begin(self);
	err = kcache_submit(self->cache, ops, count);
	call_end(self, thread);
	for (Py_ssize_t i = 0; i < count && !err; i++)
		err = ops[i].reply.result;
	if (err)
		raise_errno(err);
	return !err;
}

static PyObject *handle_set_many(struct handle *self, PyObject *args)
{
	PyObject *keys, *values;
	long long ttl_ms;

	if (!PyArg_ParseTuple(args, "O!O!L", &PyTuple_Type, &keys, &PyTuple_Type, &values, &ttl_ms))
		return NULL;
	for (Py_ssize_t first = 0; first < PyTuple_Size(keys); first += BATCH)
		if (!is_open(self) || !set_batch(self, keys, values, first, ttl_ms))
			return NULL;
	return Py_NewRef(Py_None);
}

static PyObject *handle_exec(struct handle *self, PyObject *args)
{
	long long ttl_ms = 0, operands[3] = { 0 };
	Py_ssize_t key_len, value_len = 0;
	const char *key, *value = NULL;
	unsigned long long version = 0;
	unsigned int opcode, flags = 0;
	PyThreadState *thread;
	struct kcache_op op;
	void *bytes = NULL;
	PyObject *reply;

	if (!PyArg_ParseTuple(args, "Is#|ILs#KLLL", &opcode, &key, &key_len, &flags, &ttl_ms,
			      &value, &value_len, &version,
			      &operands[0], &operands[1], &operands[2]) || !is_open(self))
		return NULL;
	kcache_prep(self->cache, &op, opcode, key, key_len);
	if (value_len)
		kcache_op_value(&op, value, value_len);
	op.flags = flags;
	op.ttl_ms = ttl_ms;
	op.version = version;
	memcpy(op.args, operands, sizeof(operands));

	thread = call_begin(self);
	if (opcode == KCACHE_OP_GET || flags & KCACHE_F_GET)
		kcache_exec_alloc(self->cache, &op, &bytes);
	else
		kcache_exec(self->cache, &op);
	call_end(self, thread);

	if (op.reply.result < 0 && !kcache_means_no(op.reply.result))
		return raise_errno(op.reply.result);
	reply = Py_BuildValue("iy#KLLi", op.reply.result, bytes, (Py_ssize_t)op.reply.size,
			      op.reply.version, op.reply.ttl_ms, op.reply.number, op.reply.size);
	free(bytes);
	return reply;
}

struct computation {
	PyObject *callable;
	PyThreadState *thread;
};

static ssize_t compute(const void *key, size_t key_len, void **value, void *arg)
{
	struct computation *computation = arg;
	const char *bytes = NULL;
	ssize_t ret = -ECANCELED;
	PyObject *result;
	Py_ssize_t len;

	(void)key;
	(void)key_len;
	PyEval_RestoreThread(computation->thread);
	result = PyObject_CallNoArgs(computation->callable);
	if (result)
		bytes = bytes_of(result, &len);
	if (bytes) {
		*value = malloc(len + 1);
		ret = *value ? len : -ENOMEM;
		if (*value)
			memcpy(*value, bytes, len);
	}
	Py_XDECREF(result);
	computation->thread = PyEval_SaveThread();
	return ret;
}

/* None if a signal ended the wait. */
static PyObject *handle_fetch(struct handle *self, PyObject *args)
{
	long long ttl_ms, hold_ms, wait_ms, refresh_ms;
	struct computation computation;
	PyObject *result = NULL;
	Py_ssize_t key_len;
	const char *key;
	void *value;
	ssize_t len;

	if (!PyArg_ParseTuple(args, "s#OLLLL", &key, &key_len, &computation.callable, &ttl_ms,
			      &hold_ms, &wait_ms, &refresh_ms) || !is_open(self))
		return NULL;
	computation.thread = call_begin(self);
	len = kcache_fetch(self->cache, key, key_len, ttl_ms, compute, &computation,
			   KCACHE_FETCH_OPTIONS(.hold_ms = hold_ms, .wait_ms = wait_ms,
						.refresh_ms = refresh_ms), &value);
	call_end(self, computation.thread);

	/* A refresh failed and the old value serves. An order to exit still goes through. */
	if (len >= 0 && PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
		PyErr_WriteUnraisable(computation.callable);
	if (!PyErr_Occurred()) {
		if (len >= 0)
			result = PyBytes_FromStringAndSize(value, len);
		else
			result = len == -EINTR ? Py_NewRef(Py_None) : raise_errno(len);
	}
	free(value);
	return result;
}

static int append(PyObject *list, PyObject *item)
{
	int err = item ? PyList_Append(list, item) : -1;

	Py_XDECREF(item);
	return err;
}

static int append_key(const void *key, size_t key_len, void *list)
{
	return append(list, PyBytes_FromStringAndSize(key, (Py_ssize_t)key_len));
}

static PyObject *handle_scan(struct handle *self, PyObject *args)
{
	PyObject *keys, *result = NULL;
	unsigned long long cursor;
	Py_ssize_t prefix_len;
	struct kcache_op op;
	const char *prefix;
	void *page;
	int len;

	if (!PyArg_ParseTuple(args, "s#K", &prefix, &prefix_len, &cursor) || !is_open(self))
		return NULL;
	kcache_prep(self->cache, &op, KCACHE_OP_SCAN, prefix, prefix_len);
	op.scan.cursor = cursor;
	op.scan.count = 256;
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

static PyObject *handle_subscribe(struct handle *self, PyObject *args)
{
	Py_ssize_t prefix_len;
	unsigned int causes;
	const char *prefix;

	if (!PyArg_ParseTuple(args, "s#I", &prefix, &prefix_len, &causes) || !is_open(self))
		return NULL;
	return number_or_raise(kcache_subscribe(self->cache, prefix, prefix_len, causes,
						1U << kcache_db(self->cache), 0));
}

static int append_event(const struct kcache_event *event, void *list)
{
	return append(list, Py_BuildValue("Hy#", event->cause, event->key,
					  (Py_ssize_t)event->key_len));
}

/* It never waits: handles are opened with KCACHE_OPEN_NONBLOCK. */
static PyObject *handle_events(struct handle *self, PyObject *Py_UNUSED(args))
{
	PyObject *events = PyList_New(0);
	int err = events && is_open(self) ? kcache_read_events(self->cache, append_event, events) : -1;

	if (!err || err == -EAGAIN)
		return events;
	Py_XDECREF(events);
	return PyErr_Occurred() ? NULL : raise_errno(err);
}

static PyObject *handle_report(struct handle *self, PyObject *args)
{
	ssize_t len;
	int kind;

	if (!PyArg_ParseTuple(args, "i", &kind) || !is_open(self))
		return NULL;
	len = kcache_report(self->cache, kind, self->scratch, SCRATCH);
	return len < 0 ? raise_errno(len) : PyUnicode_FromStringAndSize(self->scratch, len);
}

static PyObject *handle_fileno(struct handle *self, PyObject *Py_UNUSED(args))
{
	return is_open(self) ? PyLong_FromLong(kcache_fd(self->cache)) : NULL;
}

static PyObject *handle_close(struct handle *self, PyObject *Py_UNUSED(args))
{
	self->closed = true;
	close_if_idle(self);
	return Py_NewRef(Py_None);
}

static PyObject *handle_open(struct handle *self, PyObject *args)
{
	struct kcache_options options = { .size = sizeof(options) };
	Py_ssize_t local_bytes;
	int db, read_only;
	const char *name;

	if (!PyArg_ParseTuple(args, "sipn", &name, &db, &read_only, &local_bytes))
		return NULL;
	if (self->scratch || local_bytes < 0)
		return raise_errno(-EINVAL);
	self->scratch = malloc(SCRATCH);
	if (!self->scratch)
		return PyErr_NoMemory();
	options.flags = KCACHE_OPEN_NONBLOCK | (read_only ? KCACHE_OPEN_READ_ONLY : 0);
	options.db = db;
	options.local_bytes = local_bytes;
	return number_or_raise(kcache_open(name, &options, &self->cache));
}

static void handle_dealloc(struct handle *self)
{
	PyTypeObject *type = Py_TYPE((PyObject *)self);

	kcache_close(self->cache);
	free(self->scratch);
	((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
	Py_DECREF((PyObject *)type);
}

static PyMethodDef handle_methods[] = {
	{ "get", (PyCFunction)handle_get, METH_O, "The key's value, or None." },
	{ "get_many", (PyCFunction)handle_get_many, METH_O, "A value or None for each key." },
	{ "fileno", (PyCFunction)handle_fileno, METH_NOARGS, "The descriptor, for poll()." },
	{ "close", (PyCFunction)handle_close, METH_NOARGS, "Close, once calls under way end." },
	{ "_open", (PyCFunction)handle_open, METH_VARARGS, NULL },
	{ "_exec", (PyCFunction)handle_exec, METH_VARARGS, NULL },
	{ "_set_many", (PyCFunction)handle_set_many, METH_VARARGS, NULL },
	{ "_fetch", (PyCFunction)handle_fetch, METH_VARARGS, NULL },
	{ "_scan", (PyCFunction)handle_scan, METH_VARARGS, NULL },
	{ "_subscribe", (PyCFunction)handle_subscribe, METH_VARARGS, NULL },
	{ "_events", (PyCFunction)handle_events, METH_NOARGS, NULL },
	{ "_report", (PyCFunction)handle_report, METH_VARARGS, NULL },
	{ 0 },
};

static PyType_Spec handle_spec = {
	.name = "kcache._native.Handle",
	.basicsize = sizeof(struct handle),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
	.slots = (PyType_Slot[]){
		{ Py_tp_dealloc, handle_dealloc },
		{ Py_tp_methods, handle_methods },
		{ 0 },
	},
};

#define CONSTANT(name)	{ #name, KCACHE_##name }

static const struct {
	const char *name;
	long long value;
} constants[] = {
	CONSTANT(NO_TTL),
	CONSTANT(OP_GET), CONSTANT(OP_STAT), CONSTANT(OP_SET), CONSTANT(OP_DEL),
	CONSTANT(OP_EXPIRE), CONSTANT(OP_PERSIST), CONSTANT(OP_INCR), CONSTANT(OP_APPEND),
	CONSTANT(OP_RENAME), CONSTANT(OP_DEL_PREFIX), CONSTANT(OP_FLUSH),
	CONSTANT(F_NX), CONSTANT(F_XX), CONSTANT(F_IF_VERSION), CONSTANT(F_KEEP_TTL),
	CONSTANT(F_GET), CONSTANT(F_BOUNDS), CONSTANT(F_ASYNC),
	CONSTANT(CAUSE_SET), CONSTANT(CAUSE_TTL), CONSTANT(CAUSE_DEL), CONSTANT(CAUSE_EXPIRE),
	CONSTANT(CAUSE_EVICT), CONSTANT(CAUSE_FLUSH), CONSTANT(CAUSE_OVERFLOW), CONSTANT(CAUSE_ALL),
	CONSTANT(REPORT_STATS), CONSTANT(REPORT_SETTINGS),
};

static int add_object(PyObject *module, const char *name, PyObject *object)
{
	int err = PyModule_AddObjectRef(module, name, object);

	Py_XDECREF(object);
	return err;
}

static int module_exec(PyObject *module)
{
	int err = add_object(module, "Handle", PyType_FromSpec(&handle_spec));

	for (size_t i = 0; !err && i < sizeof(constants) / sizeof(*constants); i++)
		err = add_object(module, constants[i].name, PyLong_FromLongLong(constants[i].value));
	return err;
}

PyMODINIT_FUNC PyInit__native(void)
{
	static PyModuleDef_Slot slots[] = { { Py_mod_exec, module_exec }, { 0 } };
	static PyModuleDef module = { PyModuleDef_HEAD_INIT, "kcache._native", .m_slots = slots };

	return PyModuleDef_Init(&module);
}
