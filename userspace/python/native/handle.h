/* SPDX-License-Identifier: MIT */
/* A handle as a Python object, and what the extension's files share. */
#ifndef NATIVE_HANDLE_H
#define NATIVE_HANDLE_H

/*
 * One binary serves every Python from 3.11 on, whichever built it. So no format
 * for arguments or values may have a '#': 3.11 needs other functions for that
 * than the headers of 3.13 call.
 */
#define Py_LIMITED_API 0x030b0000
#include <Python.h>
#include <stdbool.h>
#include <stdlib.h>

#include <kcache.h>

#define SCRATCH_BYTES	(256 << 10)

struct handle {
	PyObject ob_base;
	struct kcache *cache;
	uint64_t run_id;	/* of the cache that was opened */
	unsigned int users;	/* leases, and calls without the GIL: closing waits for them */
	bool closed;
	bool disowned;		/* the descriptor's number may now be another file's */
	char *scratch;		/* SCRATCH_BYTES for replies, guarded by the GIL */
};

/* The contents of a str or bytes, which last as long as it does. */
struct bytes {
	const char *data;
	Py_ssize_t len;
};

/* A converter for "O&": 1, or 0 with an exception set. */
static inline int to_bytes(PyObject *object, void *result)
{
	struct bytes *bytes = result;

	if (PyUnicode_CheckExact(object) || (!PyBytes_CheckExact(object) && PyUnicode_Check(object))) {
		bytes->data = PyUnicode_AsUTF8AndSize(object, &bytes->len);
		return bytes->data != NULL;
	}
	return !PyBytes_AsStringAndSize(object, (char **)&bytes->data, &bytes->len);
}

/* The room for the next try at a value of @size. One that has outgrown a second is being appended to. */
static inline size_t room_for(size_t size, bool retried)
{
	return retried ? size + size / 2 : size;
}

/* False with ValueError set. */
static inline bool handle_is_open(const struct handle *self)
{
	if (self->cache && !self->closed)
		return true;
	PyErr_SetString(PyExc_ValueError, "the cache is closed");
	return false;
}

/* The OSError for a write's negative result. It names the limit that binds @cache. */
PyObject *make_error(struct kcache *cache, long err);
/* These return NULL. The first takes over the reference to @error. */
PyObject *raise_error(PyObject *error);
PyObject *raise_errno(long err);
/* Frees @value, which is from malloc(). None if that is NULL. */
PyObject *take_value(void *value, Py_ssize_t len);
/* The first @len bytes of @buffer, whose reference it takes over. */
PyObject *take_head(PyObject *buffer, Py_ssize_t len);
/* Takes over the reference to @item, which is NULL after an error. */
int list_append_new(PyObject *list, PyObject *item);
/* A zeroed object of the type @name in the module of @sibling. */
PyObject *object_new(PyTypeObject *sibling, const char *name);
void object_free(PyObject *object);

/* Keep the handle alive and open. */
void handle_pin(struct handle *self);
void handle_unpin(struct handle *self);
/* Bracket a call that may sleep: other threads run meanwhile, and the handle stays open. */
PyThreadState *handle_call_begin(struct handle *self);
void handle_call_end(struct handle *self, PyThreadState *thread);

extern PyType_Spec handle_spec, lease_spec, lock_spec;

/* The methods in keys.c. */
PyObject *handle_get(struct handle *self, PyObject *const *args, Py_ssize_t count, PyObject *names);
PyObject *handle_get_many(struct handle *self, PyObject *iterable);
PyObject *handle_write_many(struct handle *self, PyObject *args);
PyObject *handle_exec(struct handle *self, PyObject *const *args, Py_ssize_t count);
PyObject *handle_apply(struct handle *self, PyObject *const *args, Py_ssize_t count);
PyObject *handle_scan(struct handle *self, PyObject *args);

/* Those in lease.c, lock.c and transaction.c. */
PyObject *handle_begin_lease(struct handle *self, PyTypeObject *handle_type, PyObject *const *args,
			     Py_ssize_t count, PyObject *names);
PyObject *handle_open_lock(struct handle *self, PyTypeObject *handle_type, PyObject *const *args,
			   Py_ssize_t count, PyObject *names);
PyObject *handle_commit(struct handle *self, PyObject *steps);

#endif /* NATIVE_HANDLE_H */
