// SPDX-License-Identifier: MIT
/* The type Lease: the library's steps through a miss, which kcache/_fetch.py takes. */
#include "handle.h"

struct lease {
	PyObject ob_base;
	struct handle *handle;		/* stays open until the lease ends */
	struct kcache_lease *steps;	/* NULL once it has ended */
};

static bool to_ms(PyObject *times, Py_ssize_t index, uint64_t *ms)
{
	PyObject *time = PyTuple_GetItem(times, index);

	*ms = time ? PyLong_AsUnsignedLongLong(time) : UINT64_MAX;
	return *ms != UINT64_MAX || !PyErr_Occurred();
}

/* The value, or None. One that is too long for the scratch buffer is read straight into its object. */
static PyObject *begin_steps(struct handle *self, const struct bytes *key,
			     const struct kcache_fetch_options *options, struct kcache_lease **steps,
			     ssize_t *result)
{
	size_t room = SCRATCH_BYTES;

	*result = kcache_lease_begin_into(self->cache, key->data, key->len, options, self->scratch,
					  &room, steps);
	if (*result >= 0)
		return PyBytes_FromStringAndSize(self->scratch, *result);
	for (bool retried = false; *result == -ENOBUFS; retried = true) {
		PyObject *buffer;

		room = room_for(room, retried);
		buffer = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)room);
		if (!buffer)
			return NULL;
		*result = kcache_lease_begin_into(self->cache, key->data, key->len, options,
						  PyBytes_AsString(buffer), &room, steps);
		if (*result >= 0)
			return take_head(buffer, *result);
		Py_DECREF(buffer);
	}
	return Py_NewRef(Py_None);
}

/* The value of a hit. Else a lease, the value that it is to refresh, and whether to wait. */
PyObject *handle_begin_lease(struct handle *self, PyTypeObject *handle_type, PyObject *const *args,
			     Py_ssize_t count, PyObject *names)
{
	struct kcache_fetch_options options = { .size = sizeof(options) };
	struct kcache_lease *steps;
	struct lease *lease;
	struct bytes key;
	PyObject *value;
	ssize_t len;

	if (count != 2 || names)
		return PyErr_Format(PyExc_TypeError, "a lease takes a key and a Timing");
	if (!to_bytes(args[0], &key) || !to_ms(args[1], 0, &options.hold_ms) ||
	    !to_ms(args[1], 1, &options.wait_ms) || !to_ms(args[1], 2, &options.refresh_ms) ||
	    !handle_is_open(self))
		return NULL;
	value = begin_steps(self, &key, &options, &steps, &len);
	if (!steps && value == Py_None) {
		Py_DECREF(value);
		return raise_errno(len);
	}
	if (!steps)
		return value;

	handle_pin(self);
	lease = value ? (struct lease *)object_new(handle_type, "Lease") : NULL;
	if (!lease) {
		kcache_lease_cancel(steps);
		handle_unpin(self);
		Py_XDECREF(value);
		return NULL;
	}
	lease->handle = self;
	lease->steps = steps;
	return Py_BuildValue("NNO", lease, value, len == -EINPROGRESS ? Py_True : Py_False);
}

static bool is_under_way(const struct lease *self)
{
	if (!self->steps)
		PyErr_SetString(PyExc_ValueError, "the lease has ended");
	return self->steps;
}

/* The value, or None if the caller is to compute it. */
static PyObject *end_of_wait(ssize_t len, void *value)
{
	return len < 0 && len != -ENOENT ? raise_errno(len) : take_value(value, len);
}

static PyObject *lease_wait(struct lease *self, PyObject *Py_UNUSED(args))
{
	void *value;
	ssize_t len;

	do {
		PyThreadState *thread;

		if (PyErr_CheckSignals() || !is_under_way(self))
			return NULL;
		thread = PyEval_SaveThread();
		len = kcache_lease_wait(self->steps, &value);
		PyEval_RestoreThread(thread);
	} while (len == -EINTR);
	return end_of_wait(len, value);
}

/* As a wait, or else a descriptor and the milliseconds for which to watch it. */
static PyObject *lease_poll(struct lease *self, PyObject *Py_UNUSED(args))
{
	int fd, timeout_ms;
	void *value;
	ssize_t len;

	if (!is_under_way(self))
		return NULL;
	len = kcache_lease_poll(self->steps, &value, &fd, &timeout_ms);
	return len == -EINPROGRESS ? Py_BuildValue("ii", fd, timeout_ms) : end_of_wait(len, value);
}

static void end_with(struct lease *self, void (*end)(struct kcache_lease *steps))
{
	if (self->steps) {
		end(self->steps);
		self->steps = NULL;
		handle_unpin(self->handle);
	}
}

/* 0, or the negative errno for which the value was not stored. */
static PyObject *lease_fill(struct lease *self, PyObject *args)
{
	struct kcache_lease *steps = self->steps;
	PyThreadState *thread;
	struct bytes value;
	long long ttl_ms;
	int err;

	if (!PyArg_ParseTuple(args, "O&L", to_bytes, &value, &ttl_ms) || !is_under_way(self))
		return NULL;
	self->steps = NULL;
	thread = PyEval_SaveThread();
	err = kcache_lease_fill(steps, value.data, value.len, ttl_ms);
	PyEval_RestoreThread(thread);
	handle_unpin(self->handle);
	return PyLong_FromLong(err);
}

static PyObject *lease_fail(struct lease *self, PyObject *Py_UNUSED(args))
{
	end_with(self, kcache_lease_fail);
	return Py_NewRef(Py_None);
}

static PyObject *lease_cancel(struct lease *self, PyObject *Py_UNUSED(args))
{
	end_with(self, kcache_lease_cancel);
	return Py_NewRef(Py_None);
}

static void lease_dealloc(struct lease *self)
{
	end_with(self, kcache_lease_cancel);
	object_free(&self->ob_base);
}

static PyMethodDef lease_methods[] = {
	{ "wait", (PyCFunction)lease_wait, METH_NOARGS, NULL },
	{ "poll", (PyCFunction)lease_poll, METH_NOARGS, NULL },
	{ "fill", (PyCFunction)lease_fill, METH_VARARGS, NULL },
	{ "fail", (PyCFunction)lease_fail, METH_NOARGS, NULL },
	{ "cancel", (PyCFunction)lease_cancel, METH_NOARGS, NULL },
	{ 0 },
};

PyType_Spec lease_spec = {
	.name = "kcache._native.Lease",
	.basicsize = sizeof(struct lease),
	.flags = Py_TPFLAGS_DEFAULT,
	.slots = (PyType_Slot[]){
		{ Py_tp_dealloc, lease_dealloc },
		{ Py_tp_methods, lease_methods },
		{ 0 },
	},
};
