// SPDX-License-Identifier: MIT
/* PHP's values under a prefix in one database. */
#include "php_kcache.h"

#include <ext/hash/php_hash.h>
#include <ext/hash/php_hash_sha.h>

#include "util/clock.h"
#include "value.h"

/* What keyspace_read() tries first. Most sessions are shorter. */
#define FIRST_READ_BYTES 3000
#define LONG_ENCODING	(256 << 10)
#define SCAN_PAGE_BYTES	(16 << 10)
#define SCAN_PAGE_KEYS	512
#define DIGEST_LEN	32

/* APCu takes names of any length. One that is too long keeps its start, and ends in its SHA-256. */
static zend_never_inline size_t shorten_key(char *key, size_t prefix_len, const zend_string *name)
{
	const size_t digest_at = KCACHE_KEY_MAX - 2 * DIGEST_LEN;
	unsigned char digest[DIGEST_LEN];
	PHP_SHA256_CTX hash;

	PHP_SHA256Init(&hash);
	PHP_SHA256Update(&hash, (const unsigned char *)ZSTR_VAL(name), ZSTR_LEN(name));
	PHP_SHA256Final(digest, &hash);
	memcpy(key + prefix_len, ZSTR_VAL(name), digest_at - prefix_len);
	php_hash_bin2hex(key + digest_at, digest, DIGEST_LEN);
	return KCACHE_KEY_MAX;
}

inline size_t keyspace_key(const struct keyspace *keys, const zend_string *name, char *key)
{
	size_t len = keys->prefix_len + ZSTR_LEN(name);

	memcpy(key, keys->prefix, sizeof(keys->prefix));
	if (UNEXPECTED(len > KCACHE_KEY_MAX))
		return shorten_key(key, keys->prefix_len, name);
	memcpy(key + keys->prefix_len, ZSTR_VAL(name), ZSTR_LEN(name));
	return len;
}

inline void keyspace_prep(const struct keyspace *keys, struct request *request,
			  enum kcache_opcode opcode, const zend_string *name)
{
	size_t len = keyspace_key(keys, name, request->key);

	kcache_prep(keys->connection->cache, &request->op, opcode, request->key, len);
}

/* The first try has room for @capacity bytes. */
static int read_string(const struct keyspace *keys, const zend_string *name, uint32_t flags,
		       size_t capacity, zend_string **bytes)
{
	struct request get;

	keyspace_prep(keys, &get, KCACHE_OP_GET, name);
	get.op.flags = flags;
	for (;;) {
		zend_string *buf = zend_string_alloc(capacity, false);
		int ret;

		kcache_op_buf(&get.op, ZSTR_VAL(buf), capacity);
		ret = connection_exec(keys->connection, &get.op);
		if (ret >= 0) {
			ZSTR_VAL(buf)[ret] = '\0';
			*bytes = zend_string_truncate(buf, ret, false);
			return 0;
		}
		zend_string_efree(buf);
		if (ret != -ENOBUFS)
			return ret;
		capacity = get.op.reply.size;
	}
}

int keyspace_read(const struct keyspace *keys, const zend_string *name, zend_string **bytes)
{
	return read_string(keys, name, 0, FIRST_READ_BYTES, bytes);
}

/* A long string is read straight into its place. */
static int fetch_by_string(const struct keyspace *keys, const zend_string *name, uint32_t flags,
			   size_t capacity, zval *value)
{
	zend_string *bytes;
	int err = read_string(keys, name, flags, capacity, &bytes);

	if (err)
		return err;
	return value_take(bytes, value) ? 0 : -EBADMSG;
}

int keyspace_peek(const struct keyspace *keys, const zend_string *name, zval *value)
{
	return fetch_by_string(keys, name, KCACHE_F_PEEK, FIRST_READ_BYTES, value);
}

bool keyspace_needs_malloc(const struct keyspace *keys, const zend_string *name, size_t size)
{
	struct request get;
	char first;

	if (size < LONG_ENCODING)
		return false;
	keyspace_prep(keys, &get, KCACHE_OP_GET, name);
	get.op.flags = KCACHE_F_RANGE | KCACHE_F_PEEK;
	kcache_op_buf(&get.op, &first, 1);
	return connection_exec(keys->connection, &get.op) == 1 && value_is_tagged(&first, 1);
}

static int fetch_by_malloc(const struct keyspace *keys, const zend_string *name, zval *value)
{
	struct request get;
	void *bytes;
	int len;

	keyspace_prep(keys, &get, KCACHE_OP_GET, name);
	len = kcache_exec_alloc(keys->connection->cache, &get.op, &bytes);
	if (len < 0)
		return len;
	return value_decode_and_free(bytes, len, value) ? 0 : -EBADMSG;
}

static zend_never_inline int fetch_long(const struct keyspace *keys, const zend_string *name, zval *value)
{
	struct kcache_reply reply;
	int err = keyspace_stat(keys, name, &reply);

	if (err)
		return err;
	if (keyspace_needs_malloc(keys, name, reply.size))
		return fetch_by_malloc(keys, name, value);
	return fetch_by_string(keys, name, 0, reply.size, value);
}

int keyspace_fetch(const struct keyspace *keys, const zend_string *name, zval *value)
{
	char key[KCACHE_KEY_MAX], bytes[STACK_VALUE_MAX + 1];
	size_t key_len = keyspace_key(keys, name, key);
	ssize_t len = kcache_get(keys->connection->cache, key, key_len, bytes, STACK_VALUE_MAX);

	if (len >= 0) {
		bytes[len] = '\0';
		return value_decode(bytes, len, value) ? 0 : -EBADMSG;
	}
	if (len == -ENOENT)
		return -ENOENT;
	return fetch_long(keys, name, value);
}

inline int keyspace_write(const struct keyspace *keys, const zend_string *name,
			  const zend_string *bytes, int64_t ttl_ms, uint32_t flags)
{
	struct request set;

	keyspace_prep(keys, &set, KCACHE_OP_SET, name);
	kcache_op_value(&set.op, ZSTR_VAL(bytes), ZSTR_LEN(bytes));
	set.op.flags = flags;
	request_ttl(&set, ttl_ms);
	return connection_exec(keys->connection, &set.op);
}

int keyspace_store(const struct keyspace *keys, const zend_string *name, zval *value,
		   int64_t ttl_ms, uint32_t flags)
{
	zend_string *bytes = value_encode(value);
	int err;

	if (!bytes)
		return -EBADMSG;
	err = keyspace_write(keys, name, bytes, ttl_ms, flags);
	zend_string_release(bytes);
	return err;
}

int keyspace_stat(const struct keyspace *keys, const zend_string *name, struct kcache_reply *reply)
{
	struct request stat;
	int err;

	keyspace_prep(keys, &stat, KCACHE_OP_STAT, name);
	stat.op.flags = KCACHE_F_PEEK;
	err = connection_exec(keys->connection, &stat.op);
	if (reply)
		*reply = stat.op.reply;
	return err;
}

int keyspace_delete(const struct keyspace *keys, const zend_string *name)
{
	struct request del;

	keyspace_prep(keys, &del, KCACHE_OP_DEL, name);
	del.op.flags = KCACHE_F_ASYNC;
	return connection_exec(keys->connection, &del.op);
}

int keyspace_clear(const struct keyspace *keys)
{
	struct request del;

	keyspace_prep(keys, &del, KCACHE_OP_DEL_PREFIX, ZSTR_EMPTY_ALLOC());
	return connection_exec(keys->connection, &del.op);
}

/* Like flock(), this waits on after a signal, such as that of PHP-FPM's reload. */
int keyspace_lock(const struct keyspace *keys, const zend_string *name, int64_t wait_ms,
		  struct kcache_lock **lock)
{
	char key[KCACHE_KEY_MAX];
	size_t len = keyspace_key(keys, name, key);
	int64_t start_ms = monotonic_ms(), left_ms = wait_ms;

	for (;;) {
		int err = kcache_lock(keys->connection->cache, key, len, left_ms, KCACHE_FOREVER, lock);

		if (err != -EINTR && (err != -ENODEV || connection_reopen(keys->connection)))
			return err;
		if (wait_ms != KCACHE_FOREVER) {
			int64_t waited_ms = monotonic_ms() - start_ms;

			left_ms = MAX(0, wait_ms - waited_ms);
		}
	}
}

struct scan_page {
	size_t prefix_len;
	zend_array *names;
};

static int append_name(const void *key, size_t key_len, void *arg)
{
	const struct scan_page *page = arg;
	zval name;

	ZVAL_STRINGL(&name, (const char *)key + page->prefix_len, key_len - page->prefix_len);
	zend_hash_next_index_insert_new(page->names, &name);
	return 0;
}

void keyspace_scan(const struct keyspace *keys, uint64_t *cursor, zend_array *names)
{
	struct scan_page page = { keys->prefix_len, names };
	char bytes[SCAN_PAGE_BYTES];
	struct request scan;
	int len;

	keyspace_prep(keys, &scan, KCACHE_OP_SCAN, ZSTR_EMPTY_ALLOC());
	kcache_op_buf(&scan.op, bytes, sizeof(bytes));
	scan.op.scan.cursor = *cursor;
	scan.op.scan.count = SCAN_PAGE_KEYS;
	len = connection_exec(keys->connection, &scan.op);
	*cursor = 0;
	if (len < 0)
		return;
	*cursor = scan.op.reply.cursor;
	kcache_scan_page(bytes, len, append_name, &page);
}
