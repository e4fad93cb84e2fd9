/* SPDX-License-Identifier: MIT */
#ifndef PHP_KCACHE_KEYSPACE_H
#define PHP_KCACHE_KEYSPACE_H

#include "connection.h"

#define KEYSPACE_PREFIX_MAX	32
/* Values up to this length are read in one go, onto the stack. */
#define STACK_VALUE_MAX		(16 << 10)

/* The keys of one database that start with a prefix, which PHP's names leave out. */
struct keyspace {
	struct connection *connection;
	size_t prefix_len;
	char prefix[KEYSPACE_PREFIX_MAX];
};

/* An operation, with the room for its key. */
struct request {
	struct kcache_op op;
	char key[KCACHE_KEY_MAX];
};

/* A TTL that has run out already: a set with it removes the key. */
#define TTL_PAST	0

/* Call this after the flags are set. */
static inline void request_ttl(struct request *request, int64_t ttl_ms)
{
	request->op.ttl_ms = ttl_ms;
	if (UNEXPECTED(ttl_ms == TTL_PAST)) {
		request->op.flags |= KCACHE_F_ABSTIME;
		request->op.ttl_ms = 1;
	}
}

/* Those of the calls below that return an int give 0 or a negative errno, as the library does. */

/* Put the whole key in @key, which has KCACHE_KEY_MAX bytes, and return its length. */
size_t keyspace_key(const struct keyspace *keys, const zend_string *name, char *key);
void keyspace_prep(const struct keyspace *keys, struct request *request, enum kcache_opcode opcode,
		   const zend_string *name);
/* The stored bytes, as they are. */
int keyspace_read(const struct keyspace *keys, const zend_string *name, zend_string **bytes);
int keyspace_write(const struct keyspace *keys, const zend_string *name, const zend_string *bytes,
		   int64_t ttl_ms, uint32_t flags);
/*
 * Whether the key's value, of @size bytes, is a long encoding. Beside what it decodes to, that
 * would have PHP's allocator map and unmap a chunk in each call, so it is read with malloc().
 */
bool keyspace_needs_malloc(const struct keyspace *keys, const zend_string *name, size_t size);
/* -EBADMSG: the bytes are no value. There may be an exception from an object's class. */
int keyspace_fetch(const struct keyspace *keys, const zend_string *name, zval *value);
/* The same, but it is no use of the key. */
int keyspace_peek(const struct keyspace *keys, const zend_string *name, zval *value);
/* -EBADMSG: the value cannot be stored, as an exception or a warning has said. */
int keyspace_store(const struct keyspace *keys, const zend_string *name, zval *value,
		   int64_t ttl_ms, uint32_t flags);
int keyspace_stat(const struct keyspace *keys, const zend_string *name, struct kcache_reply *reply);
int keyspace_delete(const struct keyspace *keys, const zend_string *name);
int keyspace_clear(const struct keyspace *keys);
/* Take the lock that is named as the key is, until kcache_unlock() or the holder's death. */
int keyspace_lock(const struct keyspace *keys, const zend_string *name, int64_t wait_ms,
		  struct kcache_lock **lock);
/* Append the next page of names to the list @names. A walk starts and ends at *@cursor 0. */
void keyspace_scan(const struct keyspace *keys, uint64_t *cursor, zend_array *names);

#endif /* PHP_KCACHE_KEYSPACE_H */
