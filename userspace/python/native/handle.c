// SPDX-License-Identifier: MIT
/* The type Handle: its life cycle, its feed and its reports. */
#include "handle.h"

static void close_if_idle(struct handle *self)
{
	if (!self->closed || self->users)
		return;
	/* The library cannot free a handle and leave its descriptor alone, so this leaks one. */
	if (!self->disowned)
		kcache_close(self->cache);
	self->cache = NULL;
}

void handle_pin(struct handle *self)
{
	Py_INCREF(&self->ob_base);
	self->users++;
}

void handle_unpin(struct handle *self)
{
	self->users--;
	close_if_idle(self);
	Py_DECREF(&self->ob_base);
}

PyThreadState *handle_call_begin(struct handle *self)
{
	handle_pin(self);
	return PyEval_SaveThread();
}

void handle_call_end(struct handle *self, PyThreadState *thread)
{
	PyEval_RestoreThread(thread);
	handle_unpin(self);
}

static PyObject *handle_open(struct handle *self, PyObject *args)
{
	struct kcache_options options = { .size = sizeof(options) };
	struct kcache_info info;
	Py_ssize_t local_bytes;
	const char *name;
	int db, err;

	if (!PyArg_ParseTuple(args, "siIn", &name, &db, &options.flags, &local_bytes))
		return NULL;
	if (self->scratch || local_bytes < 0)
		return raise_errno(-EINVAL);
	self->scratch = malloc(SCRATCH_BYTES);
	if (!self->scratch)
		return PyErr_NoMemory();
	options.flags |= KCACHE_OPEN_NONBLOCK;
	options.db = db;
	options.local_bytes = local_bytes;
	err = kcache_open(name, &options, &self->cache);
	if (!err)
		err = kcache_info(self->cache, &info);
	if (err)
		return raise_error(PyObject_CallFunction(PyExc_OSError, "iss", -err,
							 kcache_open_strerror(err), name));
	self->run_id = info.run_id;
	return Py_NewRef(Py_None);
}

static PyObject *handle_close(struct handle *self, PyObject *Py_UNUSED(args))
{
	self->closed = true;
	close_if_idle(self);
	return Py_NewRef(Py_None);
}

/* The number @fd has just been given to another file, so it is no longer this handle's. */
static PyObject *handle_disown(struct handle *self, PyObject *args)
{
	int fd;

	if (!PyArg_ParseTuple(args, "i", &fd))
		return NULL;
	if (self->cache && kcache_fd(self->cache) == fd)
		self->disowned = self->closed = true;
	return Py_NewRef(Py_None);
}

/* 0; ENODEV if the cache was destroyed; EBADF if the descriptor was closed, perhaps by others. */
static PyObject *handle_probe(struct handle *self, PyObject *Py_UNUSED(args))
{
	struct kcache_info info;
	int err;

	if (!self->cache || self->closed)
		return PyLong_FromLong(EBADF);
	err = kcache_info(self->cache, &info);
	if (err == -ENODEV || (!err && info.run_id == self->run_id))
		return PyLong_FromLong(-err);
	self->disowned = self->closed = true;
	return PyLong_FromLong(EBADF);
}

static void handle_dealloc(struct handle *self)
{
	self->closed = true;
	close_if_idle(self);
	free(self->scratch);
	object_free(&self->ob_base);
}

static PyObject *handle_fileno(struct handle *self, PyObject *Py_UNUSED(args))
{
	return handle_is_open(self) ? PyLong_FromLong(kcache_fd(self->cache)) : NULL;
}

/* The same for all handles on one database of one cache. */
static PyObject *handle_database(struct handle *self, PyObject *Py_UNUSED(args))
{
	if (!handle_is_open(self))
		return NULL;
	return Py_BuildValue("KI", (unsigned long long)self->run_id, kcache_db(self->cache));
}

static PyObject *handle_error(struct handle *self, PyObject *args)
{
	long err;

	return PyArg_ParseTuple(args, "l", &err) ? make_error(self->cache, err) : NULL;
}

static PyObject *handle_subscribe(struct handle *self, PyObject *args)
{
	struct bytes prefix;
	unsigned int causes;
	int ret;

	if (!PyArg_ParseTuple(args, "O&I", to_bytes, &prefix, &causes) || !handle_is_open(self))
		return NULL;
	ret = kcache_subscribe(self->cache, prefix.data, prefix.len, causes,
			       1U << kcache_db(self->cache), 0);
	return ret < 0 ? raise_errno(ret) : Py_NewRef(Py_None);
}

static int append_event(const struct kcache_event *event, void *list)
{
	PyObject *key = PyBytes_FromStringAndSize((const char *)event->key, event->key_len);

	return list_append_new(list, Py_BuildValue("HN", event->cause, key));
}

/* It never waits: handles are opened with KCACHE_OPEN_NONBLOCK. */
static PyObject *handle_events(struct handle *self, PyObject *Py_UNUSED(args))
{
	PyObject *events = PyList_New(0);
	int err = -1;

	if (events && handle_is_open(self))
		err = kcache_read_events(self->cache, append_event, events);
	if (!err || err == -EAGAIN)
		return events;
	Py_XDECREF(events);
	return PyErr_Occurred() ? NULL : raise_errno(err);
}

static PyObject *handle_report(struct handle *self, PyObject *args)
{
	ssize_t len;
	int kind;

	if (!PyArg_ParseTuple(args, "i", &kind) || !handle_is_open(self))
		return NULL;
	len = kcache_report(self->cache, kind, self->scratch, SCRATCH_BYTES);
	return len < 0 ? raise_errno(len) : PyUnicode_FromStringAndSize(self->scratch, len);
}

#define METHOD(function)	((PyCFunction)(void (*)(void))(function))

static PyMethodDef handle_methods[] = {
	{ "get", METHOD(handle_get), METH_FASTCALL | METH_KEYWORDS,
	  "get($self, key, /, default=None)\n--\n\nThe key's value, or the default." },
	{ "get_many", (PyCFunction)handle_get_many, METH_O, "A value or None for each key." },
	{ "fileno", (PyCFunction)handle_fileno, METH_NOARGS, "The descriptor, for poll()." },
	{ "close", (PyCFunction)handle_close, METH_NOARGS, "Close, once calls under way end." },
	{ "_open", (PyCFunction)handle_open, METH_VARARGS, NULL },
	{ "_disown", (PyCFunction)handle_disown, METH_VARARGS, NULL },
	{ "_probe", (PyCFunction)handle_probe, METH_NOARGS, NULL },
	{ "_database", (PyCFunction)handle_database, METH_NOARGS, NULL },
	{ "_error", (PyCFunction)handle_error, METH_VARARGS, NULL },
	{ "_exec", METHOD(handle_exec), METH_FASTCALL, NULL },
	{ "_apply", METHOD(handle_apply), METH_FASTCALL, NULL },
	{ "_write_many", (PyCFunction)handle_write_many, METH_VARARGS, NULL },
	{ "_begin_lease", METHOD(handle_begin_lease), METH_METHOD | METH_FASTCALL | METH_KEYWORDS, NULL },
	{ "_open_lock", METHOD(handle_open_lock), METH_METHOD | METH_FASTCALL | METH_KEYWORDS, NULL },
	{ "_commit", (PyCFunction)handle_commit, METH_O, NULL },
	{ "_scan", (PyCFunction)handle_scan, METH_VARARGS, NULL },
	{ "_subscribe", (PyCFunction)handle_subscribe, METH_VARARGS, NULL },
	{ "_events", (PyCFunction)handle_events, METH_NOARGS, NULL },
	{ "_report", (PyCFunction)handle_report, METH_VARARGS, NULL },
	{ 0 },
};

PyType_Spec handle_spec = {
	.name = "kcache._native.Handle",
	.basicsize = sizeof(struct handle),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
	.slots = (PyType_Slot[]){
		{ Py_tp_dealloc, handle_dealloc },
		{ Py_tp_methods, handle_methods },
		{ 0 },
	},
};
