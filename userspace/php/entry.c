// SPDX-License-Identifier: MIT
/* Computing a value once, on a lease, however many workers miss together. */
#include "entry.h"

#include "value.h"

/*
 * A lease is a resource of the request. PHP thus ends even one whose callback
 * never returns, as in a fiber that is suspended at a fatal error.
 */
struct computation {
	struct connection *connection;
	struct kcache_lease *lease;	/* NULL once it has been filled or has failed */
};

static int computation_type;

static void computation_end(zend_resource *resource)
{
	struct computation *computation = resource->ptr;

	kcache_lease_cancel(computation->lease);
	computation->connection->leases--;
	efree(computation);
}

static zend_resource *computation_start(struct connection *connection, struct kcache_lease *lease)
{
	struct computation *computation = emalloc(sizeof(*computation));

	*computation = (struct computation){ connection, lease };
	connection->leases++;
	return zend_register_resource(computation, computation_type);
}

void entry_register(int module_number)
{
	computation_type = zend_register_list_destructors_ex(computation_end, NULL, "kcache lease",
							     module_number);
}

bool entry_compute(zend_string *name, struct callback *compute, zval *value)
{
	zval argument;

	ZVAL_STR(&argument, name);
	compute->info.params = &argument;
	compute->info.param_count = 1;
	compute->info.retval = value;
	zend_call_function(&compute->info, &compute->cache);
	if (Z_ISREF_P(value))
		zend_unwrap_reference(value);
	if (Z_ISUNDEF_P(value))
		ZVAL_NULL(value);
	return !EG(exception);
}

static void compute_and_fill(zend_resource *resource, zend_string *name, struct callback *compute,
			     int64_t ttl_ms, zval *value)
{
	struct computation *computation = resource->ptr;
	zend_string *volatile bytes = NULL;

	zend_try {
		if (entry_compute(name, compute, value) && ttl_ms != TTL_PAST)
			bytes = value_encode(value);
	} zend_catch {
		/* A fatal error or a time-out. The waiters need not sit out the shutdown functions. */
		zend_list_close(resource);
		zend_bailout();
	} zend_end_try();

	if (bytes) {
		kcache_lease_fill(computation->lease, ZSTR_VAL(bytes), ZSTR_LEN(bytes), ttl_ms);
		zend_string_release(bytes);
	} else {
		kcache_lease_fail(computation->lease);
	}
	computation->lease = NULL;
}

/* Begin again with the @room that the value needs, so that a long string is read into its place. */
static int begin_by_string(struct kcache *cache, const char *key, size_t key_len, size_t room,
			   zval *value, struct kcache_lease **lease)
{
	for (;;) {
		zend_string *bytes = zend_string_alloc(room, false);
		ssize_t len = kcache_lease_begin_into(cache, key, key_len, NULL, ZSTR_VAL(bytes), &room, lease);

		if (len >= 0) {
			ZSTR_VAL(bytes)[len] = '\0';
			return value_take(zend_string_truncate(bytes, len, false), value) ? 0 : -EBADMSG;
		}
		zend_string_efree(bytes);
		if (len != -ENOBUFS)
			return (int)len;
	}
}

static int begin_by_malloc(struct kcache *cache, const char *key, size_t key_len, zval *value,
			   struct kcache_lease **lease)
{
	void *bytes;
	ssize_t len = kcache_lease_begin(cache, key, key_len, NULL, &bytes, lease);

	if (len < 0)
		return (int)len;
	return value_decode_and_free(bytes, len, value) ? 0 : -EBADMSG;
}

/*
 * 0 for a hit, or -EBADMSG if its bytes are no value; else as kcache_lease_begin().
 * Its buffers must have left the stack before a callback runs, as that may nest deeply.
 */
static zend_never_inline int begin(const struct keyspace *keys, const zend_string *name, zval *value,
				   struct kcache_lease **lease)
{
	char key[KCACHE_KEY_MAX], bytes[STACK_VALUE_MAX + 1];
	size_t key_len = keyspace_key(keys, name, key), room = STACK_VALUE_MAX;
	struct kcache *cache = keys->connection->cache;
	ssize_t len = kcache_lease_begin_into(cache, key, key_len, NULL, bytes, &room, lease);

	if (len == -ENOBUFS && keyspace_needs_malloc(keys, name, room))
		return begin_by_malloc(cache, key, key_len, value, lease);
	if (len == -ENOBUFS)
		return begin_by_string(cache, key, key_len, room, value, lease);
	if (len < 0)
		return (int)len;
	bytes[len] = '\0';
	return value_decode(bytes, len, value) ? 0 : -EBADMSG;
}

/* False if the key holds bytes that are no value. */
static bool get_or_compute(const struct keyspace *keys, zend_string *name, struct callback *compute,
			   int64_t ttl_ms, zval *value)
{
	struct kcache_lease *lease;
	zend_resource *resource;
	void *bytes = NULL;
	ssize_t len = begin(keys, name, value, &lease);

	if (lease && kcache_lease_error(lease) == -ENODEV) {
		kcache_lease_cancel(lease);
		connection_reopen(keys->connection);
		len = begin(keys, name, value, &lease);
	}
	if (!len || len == -EBADMSG)
		return !len || EG(exception);
	if (!lease) {
		entry_compute(name, compute, value);
		return true;
	}
	resource = computation_start(keys->connection, lease);
	/* After a signal the callback runs, which lets PHP act on it at once. */
	if (len == -EINPROGRESS)
		len = kcache_lease_wait(lease, &bytes);
	if (len < 0)
		compute_and_fill(resource, name, compute, ttl_ms, value);
	zend_list_delete(resource);
	return len < 0 || value_decode_and_free(bytes, len, value) || EG(exception);
}

void entry_get(const struct keyspace *keys, zend_string *name, struct callback *compute,
	       int64_t ttl_ms, zval *value)
{
	if (get_or_compute(keys, name, compute, ttl_ms, value))
		return;
	keyspace_delete(keys, name);
	if (!get_or_compute(keys, name, compute, ttl_ms, value))
		entry_compute(name, compute, value);
}
