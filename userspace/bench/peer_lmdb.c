// SPDX-License-Identifier: MIT
/* LMDB on tmpfs: a writable map, no syncing, one read transaction renewed, values read in place. */
#include <err.h>
#include <lmdb.h>
#include <unistd.h>

#include "figure.h"
#include "peer.h"

static MDB_env *env;
static MDB_dbi dbi;
static MDB_txn *reader;

static inline void check(int result)
{
	if (result)
		errx(EXIT_ERROR, "LMDB: %s", mdb_strerror(result));
}

static bool start(void)
{
	note("lmdb: %s", mdb_version(NULL, NULL, NULL));
	return true;
}

static void stop(void)
{
	unlink(scratch_file("lmdb"));
	unlink(scratch_file("lmdb-lock"));
}

static void open_env(void)
{
	check(mdb_env_create(&env));
	check(mdb_env_set_mapsize(env, 1024 * MIB));
	check(mdb_env_open(env, scratch_file("lmdb"),
			   MDB_NOSUBDIR | MDB_WRITEMAP | MDB_NOSYNC | MDB_NOTLS, 0600));
	check(mdb_txn_begin(env, NULL, MDB_RDONLY, &reader));
	check(mdb_dbi_open(reader, NULL, 0, &dbi));
	mdb_txn_reset(reader);
}

static void close_env(void)
{
	mdb_txn_abort(reader);
	mdb_env_close(env);
}

static inline void get_many(const struct record *const *records, int count)
{
	check(mdb_txn_renew(reader));
	for (int i = 0; i < count; i++) {
		MDB_val key = { KEY_LEN, (void *)records[i]->key }, value;

		check(mdb_get(reader, dbi, &key, &value));
		expect_value(value.mv_data, value.mv_size, records[i]->value, VALUE_LEN);
	}
	mdb_txn_reset(reader);
}

static inline void set_many(const struct record *const *records, int count)
{
	MDB_txn *writer;

	check(mdb_txn_begin(env, NULL, 0, &writer));
	for (int i = 0; i < count; i++) {
		MDB_val key = { KEY_LEN, (void *)records[i]->key };
		MDB_val value = { VALUE_LEN, (void *)records[i]->value };

		check(mdb_put(writer, dbi, &key, &value, 0));
	}
	check(mdb_txn_commit(writer));
}

static void get(const struct record *const *records)
{
	get_many(records, 1);
}

static void get_batch(const struct record *const *records)
{
	get_many(records, BATCH);
}

static void set(const struct record *const *records)
{
	set_many(records, 1);
}

static void set_batch(const struct record *const *records)
{
	set_many(records, BATCH);
}

const struct peer lmdb_peer = {
	"lmdb", PEER_LIBRARY, start, stop, open_env, close_env, { get, get_batch, set, set_batch },
};
