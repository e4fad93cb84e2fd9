// SPDX-License-Identifier: MIT
/* kcache._native: libkcache for Python. The package's other modules give it its manners. */
#include "handle.h"

PyObject *raise_error(PyObject *error)
{
	if (error)
		PyErr_SetObject((PyObject *)Py_TYPE(error), error);
	Py_XDECREF(error);
	return NULL;
}

PyObject *make_error(struct kcache *cache, long err)
{
	return PyObject_CallFunction(PyExc_OSError, "ls", -err, kcache_explain(cache, (int)err));
}

PyObject *raise_errno(long err)
{
	return raise_error(PyObject_CallFunction(PyExc_OSError, "ls", -err, kcache_strerror((int)err)));
}

PyObject *take_value(void *value, Py_ssize_t len)
{
	PyObject *bytes = value ? PyBytes_FromStringAndSize(value, len) : Py_NewRef(Py_None);

	free(value);
	return bytes;
}

PyObject *take_head(PyObject *buffer, Py_ssize_t len)
{
	PyObject *head;

	if (len == PyBytes_Size(buffer))
		return buffer;
	head = PyBytes_FromStringAndSize(PyBytes_AsString(buffer), len);
	Py_DECREF(buffer);
	return head;
}

int list_append_new(PyObject *list, PyObject *item)
{
	int err = item ? PyList_Append(list, item) : -1;

	Py_XDECREF(item);
	return err;
}

PyObject *object_new(PyTypeObject *sibling, const char *name)
{
	PyObject *module = PyType_GetModule(sibling);
	/* As an attribute, each look-up would leave a copy of @name in Python's cache of methods. */
	PyObject *type = module ? PyMapping_GetItemString(PyModule_GetDict(module), name) : NULL;
	PyObject *object = type ? PyObject_CallNoArgs(type) : NULL;

	Py_XDECREF(type);
	return object;
}

void object_free(PyObject *object)
{
	PyTypeObject *type = Py_TYPE(object);

	((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
	Py_DECREF((PyObject *)type);
}

static PyObject *report_unraisable(PyObject *Py_UNUSED(module), PyObject *args)
{
	PyObject *error, *source;

	if (!PyArg_ParseTuple(args, "OO", &error, &source))
		return NULL;
	raise_error(Py_NewRef(error));
	PyErr_WriteUnraisable(source);
	return Py_NewRef(Py_None);
}

static PyMethodDef module_functions[] = {
	{ "report_unraisable", report_unraisable, METH_VARARGS, "Calls sys.unraisablehook." },
	{ 0 },
};

#define CONSTANT(name)	{ #name, KCACHE_##name }

static const struct {
	const char *name;
	long long value;
} constants[] = {
	CONSTANT(NO_TTL), CONSTANT(TTL_MAX), CONSTANT(KEY_MAX),
	CONSTANT(OPEN_READ_ONLY), CONSTANT(OPEN_NO_MAPPING),
	CONSTANT(OP_GET), CONSTANT(OP_STAT), CONSTANT(OP_SET), CONSTANT(OP_DEL),
	CONSTANT(OP_EXPIRE), CONSTANT(OP_PERSIST), CONSTANT(OP_INCR), CONSTANT(OP_APPEND),
	CONSTANT(OP_RENAME), CONSTANT(OP_DEL_PREFIX), CONSTANT(OP_FLUSH), CONSTANT(OP_SWAP),
	CONSTANT(F_NX), CONSTANT(F_XX), CONSTANT(F_IF_VERSION), CONSTANT(F_KEEP_TTL),
	CONSTANT(F_GET), CONSTANT(F_BOUNDS), CONSTANT(F_ASYNC), CONSTANT(F_DISPOSABLE),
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

static int add_type(PyObject *module, PyType_Spec *spec)
{
	return add_object(module, strrchr(spec->name, '.') + 1,
			  PyType_FromModuleAndSpec(module, spec, NULL));
}

static int module_exec(PyObject *module)
{
	int err = add_type(module, &handle_spec) || add_type(module, &lease_spec) ||
		  add_type(module, &lock_spec);

	for (size_t i = 0; !err && i < sizeof(constants) / sizeof(*constants); i++)
		err = add_object(module, constants[i].name, PyLong_FromLongLong(constants[i].value));
	return err ? -1 : 0;
}

PyMODINIT_FUNC PyInit__native(void)
{
	static PyModuleDef_Slot slots[] = { { Py_mod_exec, module_exec }, { 0 } };
	static PyModuleDef module = {
		PyModuleDef_HEAD_INIT, "kcache._native",
		.m_methods = module_functions,
		.m_slots = slots,
	};

	return PyModuleDef_Init(&module);
}
