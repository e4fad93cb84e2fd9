// SPDX-License-Identifier: MIT
/*
 * session.save_handler = kcache. A session is a kept key whose TTL is its lifetime,
 * and a lock of the same name, held from the read to the close.
 */
#include "php_kcache.h"

#include <ext/session/php_session.h>

#define SESSION_PREFIX "php/session:"

struct session {
	struct keyspace keys;
	zend_string *locked_id;		/* NULL while no lock is held */
};

static zend_result complain(const struct session *session, const char *action, int err)
{
	php_error_docref(NULL, E_WARNING, "kcache: cannot %s the session in the cache \"%s\": %s", action,
			 session->keys.connection->name, kcache_explain(session->keys.connection->cache, err));
	return FAILURE;
}

void session_drop_lock(void)
{
	kcache_unlock(KCACHE_G(session_lock));
	KCACHE_G(session_lock) = NULL;
}

static void unlock_session(struct session *session)
{
	if (!session->locked_id)
		return;
	session_drop_lock();
	zend_string_release(session->locked_id);
	session->locked_id = NULL;
}

/* Like the handler "files", this waits for as long as it takes. */
static int lock_session(struct session *session, zend_string *id)
{
	int err;

	if (session->locked_id && zend_string_equals(session->locked_id, id))
		return 0;
	unlock_session(session);
	err = keyspace_lock(&session->keys, id, KCACHE_FOREVER, &KCACHE_G(session_lock));
	if (!err)
		session->locked_id = zend_string_copy(id);
	return err;
}

/* Distributions point session.save_path at a folder, for the handler "files". That names no cache. */
static const char *session_cache(const char *save_path)
{
	if (!*save_path || (strchr(save_path, '/') && strncmp(save_path, ZEND_STRL("/dev/"))))
		return KCACHE_G(cache_name);
	return save_path;
}

static int64_t lifetime_to_ms(int64_t seconds)
{
	return MIN(MAX(seconds, 1), KCACHE_TTL_MAX / 1000) * 1000;
}

/* KCACHE_F_JITTER without a percentage keeps the cache's ttl_jitter from logging users out early. */
static int write_session(const struct session *session, const zend_string *id, const zend_string *data,
			 zend_long lifetime, uint32_t flags)
{
	return keyspace_write(&session->keys, id, data, lifetime_to_ms(lifetime), flags | KCACHE_F_JITTER);
}

static PS_OPEN_FUNC(kcache)
{
	const char *name = session_cache(save_path);
	struct connection *connection;
	struct session *session;
	int err;

	/* session_reset() opens again without closing. */
	if (PS_GET_MOD_DATA())
		return SUCCESS;
	err = connection_get(name, 0, &connection);
	if (!err && !connection->writable)
		err = -EACCES;
	if (err) {
		zend_string *failure = connection_explain(name, err);

		php_error_docref(NULL, E_WARNING, "kcache: %s", ZSTR_VAL(failure));
		zend_string_release(failure);
		return FAILURE;
	}
	session = ecalloc(1, sizeof(*session));
	session->keys = (struct keyspace){ connection, strlen(SESSION_PREFIX), SESSION_PREFIX };
	PS_SET_MOD_DATA(session);
	return SUCCESS;
}

static PS_CLOSE_FUNC(kcache)
{
	struct session *session = PS_GET_MOD_DATA();

	if (session) {
		unlock_session(session);
		efree(session);
		PS_SET_MOD_DATA(NULL);
	}
	return SUCCESS;
}

static PS_READ_FUNC(kcache)
{
	struct session *session = PS_GET_MOD_DATA();
	int err;

	if (php_session_valid_key(ZSTR_VAL(key)) == FAILURE) {
		php_error_docref(NULL, E_WARNING,
				 "kcache: a session ID has up to 256 letters, digits, '-' and ','");
		return FAILURE;
	}
	err = lock_session(session, key);
	if (err)
		return complain(session, "lock", err);
	err = keyspace_read(&session->keys, key, val);
	if (err != -ENOENT)
		return err ? complain(session, "read", err) : SUCCESS;

	/* Strict mode must know the ID in requests that come before this one has ended. */
	err = write_session(session, key, ZSTR_EMPTY_ALLOC(), maxlifetime, KCACHE_F_NX);
	if (err && err != -EEXIST)
		return complain(session, "create", err);
	*val = ZSTR_EMPTY_ALLOC();
	return SUCCESS;
}

static PS_WRITE_FUNC(kcache)
{
	struct session *session = PS_GET_MOD_DATA();
	int err = write_session(session, key, val, maxlifetime, 0);

	return err ? complain(session, "write", err) : SUCCESS;
}

static PS_UPDATE_TIMESTAMP_FUNC(kcache)
{
	struct session *session = PS_GET_MOD_DATA();
	struct request expire;

	keyspace_prep(&session->keys, &expire, KCACHE_OP_EXPIRE, key);
	expire.op.flags = KCACHE_F_JITTER;
	expire.op.ttl_ms = lifetime_to_ms(maxlifetime);
	if (!connection_exec(session->keys.connection, &expire.op))
		return SUCCESS;
	/* It may have expired during the request. */
	return ps_write_kcache(mod_data, key, val, maxlifetime);
}

static PS_DESTROY_FUNC(kcache)
{
	struct session *session = PS_GET_MOD_DATA();
	int err = keyspace_delete(&session->keys, key);

	return err && err != -ENOENT ? complain(session, "delete", err) : SUCCESS;
}

/* Sessions expire by themselves. */
static PS_GC_FUNC(kcache)
{
	*nrdels = 0;
	return 0;
}

static PS_CREATE_SID_FUNC(kcache)
{
	return php_session_create_id(mod_data);
}

static PS_VALIDATE_SID_FUNC(kcache)
{
	struct session *session = PS_GET_MOD_DATA();

	return session && !keyspace_stat(&session->keys, key, NULL) ? SUCCESS : FAILURE;
}

static const ps_module session_handler = { PS_MOD_UPDATE_TIMESTAMP(kcache) };

void session_register(void)
{
	php_session_register_module(&session_handler);
}
