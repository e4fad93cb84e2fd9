// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "resp/slot.h"
#include "resp/write_options.h"
#include "util/fail.h"
#include "replay.h"

static const char no_memory[] = "there is not enough memory to replay it";
static const char bad_arguments[] = "its arguments are not ones that Redis records";
static const char bad_number[] = "a number in it is malformed or out of range";
static const char bad_database[] = "a cache has only the databases 0 to 15";
static const char too_long[] = "it makes a value longer than 512 MiB";
static const char relative_time[] =
	"it has a relative time, which would prolong the key's life; only deadlines can be restored";

struct record {
	struct replay *replay;
	struct keymap *db;
	size_t argc;
	const struct resp_str *argv;
	int variant;
};

struct replay_command {
	const char *name;
	unsigned int min_argc, max_argc;
	const char *(*run)(const struct record *record);
	int variant;
};

/* Values */

static struct replayed_value *find(const struct keymap *db, struct resp_str key)
{
	ssize_t number = keymap_find(db, key);
	struct replayed_value *value = number < 0 ? NULL : keymap_value(db, number);

	return value && value->bytes ? value : NULL;
}

/* The key's place, whether it exists or not; NULL if memory is short. */
static struct replayed_value *place(struct keymap *db, struct resp_str key)
{
	ssize_t number = keymap_add(db, key);

	return number < 0 ? NULL : keymap_value(db, number);
}

static void drop(struct replayed_value *value)
{
	if (value->room)
		free((char *)value->bytes);
	*value = (struct replayed_value){};
}

static void assign(struct replayed_value *value, struct resp_str bytes, int64_t deadline)
{
	drop(value);
	*value = (struct replayed_value){ .bytes = bytes.ptr, .len = bytes.len, .deadline = deadline };
}

/* Make the value writable and at least @len long, creating the key if need be. */
static char *edit(struct replayed_value *value, size_t len)
{
	char *bytes = (char *)value->bytes;

	if (len < value->len)
		len = value->len;
	if (len >= value->room) {
		size_t room = len + (value->room ? len / 2 : 0) + 1;

		bytes = realloc(value->room ? bytes : NULL, room);
		if (!bytes)
			return NULL;
		if (!value->bytes)
			value->deadline = KCACHE_NO_TTL;
		else if (!value->room)
			memcpy(bytes, value->bytes, value->len);
		value->bytes = bytes;
		value->room = room;
	}
	memset(bytes + value->len, 0, len - value->len);
	value->len = len;
	return bytes;
}

static const char *write_at(const struct replay *replay, struct replayed_value *value,
			    uint64_t offset, struct resp_str part)
{
	char *bytes;

	if (offset + part.len > replay->value_max)
		return too_long;
	bytes = edit(value, offset + part.len);
	if (!bytes)
		return no_memory;
	memcpy(bytes + offset, part.ptr, part.len);
	return NULL;
}

static void flush(struct keymap *db)
{
	for (size_t i = 0; i < db->count; i++)
		drop(keymap_value(db, i));
	keymap_clear(db);
}

/* Arguments */

static bool read_deadline(struct resp_str text, int unit_ms, int64_t *deadline)
{
	if (!resp_to_int(text, deadline) || __builtin_mul_overflow(*deadline, unit_ms, deadline))
		return false;
	if (*deadline < 1)
		*deadline = 1;
	return true;
}

static struct keymap *read_database(const struct record *record, size_t arg)
{
	int64_t db;

	if (!resp_to_int(record->argv[arg], &db) || db < 0 || db >= KCACHE_DATABASES)
		return NULL;
	return &record->replay->dbs[db];
}

enum { IF_MISSING = 1, IF_PRESENT = 2, KEEP_SOURCE = 4, ONE_KEY = 8 };

struct set_options {
	int conditions;
	bool keep_deadline;
	int64_t deadline;
};

/* Redis records only a write that took place, so a comparison with the old value held. */
static const char *read_set_options(const struct record *record, size_t first,
				    struct set_options *options)
{
	struct write_options words;

	*options = (struct set_options){ .conditions = record->variant, .deadline = KCACHE_NO_TTL };
	if (first == record->argc)
		return NULL;
	if (!parse_write_options(record->argc - first, record->argv + first, ~OPT_PERSIST, &words))
		return bad_arguments;
	if (words.given & (OPT_EX | OPT_PX))
		return relative_time;
	options->keep_deadline = words.given & OPT_KEEPTTL;
	if (words.given & OPT_NX)
		options->conditions |= IF_MISSING;
	if (words.given & OPT_XX)
		options->conditions |= IF_PRESENT;
	if (words.given & OPT_TIME &&
	    !read_deadline(words.time, words.given & OPT_EXAT ? 1000 : 1, &options->deadline))
		return bad_number;
	return NULL;
}

/* Commands */

/* The arguments from @first to @end are keys and values, and the rest options. */
static const char *set_pairs(const struct record *record, size_t first, size_t end)
{
	struct set_options options;
	const char *refusal = read_set_options(record, end, &options);

	if (refusal)
		return refusal;
	for (size_t i = first; options.conditions && i < end; i += 2)
		if (options.conditions & (find(record->db, record->argv[i]) ? IF_MISSING : IF_PRESENT))
			return NULL;
	for (size_t i = first; i < end; i += 2) {
		struct replayed_value *value = place(record->db, record->argv[i]);

		if (!value)
			return no_memory;
		assign(value, record->argv[i + 1],
		       options.keep_deadline && value->bytes ? value->deadline : options.deadline);
		value->disposable = record->replay->disposable;
	}
	return NULL;
}

static const char *run_set(const struct record *record)
{
	return set_pairs(record, 1, 3);
}

static const char *run_mset(const struct record *record)
{
	return record->argc % 2 ? set_pairs(record, 1, record->argc) : bad_arguments;
}

static const char *run_msetex(const struct record *record)
{
	int64_t pairs;

	if (!resp_to_int(record->argv[1], &pairs) || pairs < 1 ||
	    (uint64_t)pairs > (record->argc - 2) / 2)
		return bad_arguments;
	return set_pairs(record, 2, 2 + 2 * pairs);
}

/* A comparison with the value may follow a @variant of ONE_KEY, and held as that of a SET did. */
static const char *run_del(const struct record *record)
{
	size_t end = record->variant == ONE_KEY ? 2 : record->argc;

	for (size_t i = 1; i < end; i++) {
		struct replayed_value *value = find(record->db, record->argv[i]);

		if (value)
			drop(value);
	}
	return NULL;
}

static const char *run_expireat(const struct record *record)
{
	struct replayed_value *value = find(record->db, record->argv[1]);
	bool had = value && value->deadline != KCACHE_NO_TTL, applies = true;
	int64_t deadline;

	if (!read_deadline(record->argv[2], record->variant, &deadline))
		return bad_number;
	for (size_t i = 3; i < record->argc; i++) {
		if (resp_is(record->argv[i], "NX"))
			applies &= !had;
		else if (resp_is(record->argv[i], "XX"))
			applies &= had;
		else if (resp_is(record->argv[i], "GT"))
			applies &= had && deadline > value->deadline;
		else if (resp_is(record->argv[i], "LT"))
			applies &= !had || deadline < value->deadline;
		else
			return bad_arguments;
	}
	if (value && applies)
		value->deadline = deadline;
	return NULL;
}

static const char *run_persist(const struct record *record)
{
	struct replayed_value *value = find(record->db, record->argv[1]);

	if (value)
		value->deadline = KCACHE_NO_TTL;
	return NULL;
}

static const char *run_incr(const struct record *record)
{
	struct replayed_value *value = place(record->db, record->argv[1]);
	char digits[RESP_HEADER_MAX];
	int64_t sum = 0, by = 1;
	size_t len;

	if (!value)
		return no_memory;
	if (value->bytes && !resp_to_int((struct resp_str){ value->bytes, value->len }, &sum))
		return "the key's value is not an integer";
	if ((record->argc > 2 && !resp_to_int(record->argv[2], &by)) ||
	    __builtin_mul_overflow(by, record->variant, &by) || __builtin_add_overflow(sum, by, &sum))
		return bad_number;
	len = sprintf(digits, "%" PRId64, sum);
	value->len = 0;
	return write_at(record->replay, value, 0, (struct resp_str){ digits, len });
}

static const char *run_append(const struct record *record)
{
	struct replayed_value *value = place(record->db, record->argv[1]);

	return value ? write_at(record->replay, value, value->len, record->argv[2]) : no_memory;
}

static const char *run_setrange(const struct record *record)
{
	struct replayed_value *value = place(record->db, record->argv[1]);
	int64_t offset;

	if (!value)
		return no_memory;
	if (!resp_to_int(record->argv[2], &offset) || offset < 0)
		return bad_number;
	return record->argv[3].len ? write_at(record->replay, value, offset, record->argv[3]) : NULL;
}

static const char *run_setbit(const struct record *record)
{
	struct replayed_value *value = place(record->db, record->argv[1]);
	int64_t bit, on;
	char byte;

	if (!value)
		return no_memory;
	if (!resp_to_int(record->argv[2], &bit) || bit < 0 || !resp_to_int(record->argv[3], &on) ||
	    on < 0 || on > 1)
		return bad_number;
	byte = bit / 8 < value->len ? value->bytes[bit / 8] : 0;
	byte = on ? byte | 0x80 >> bit % 8 : byte & ~(0x80 >> bit % 8);
	return write_at(record->replay, value, bit / 8, (struct resp_str){ &byte, 1 });
}

/* Give the value and deadline of the record's first key to @name in @db. */
static const char *transfer(const struct record *record, struct keymap *db, struct resp_str name,
			    int how)
{
	struct replayed_value *to = place(db, name), *from = find(record->db, record->argv[1]);

	if (!to)
		return no_memory;
	if (!from || from == to || (how & IF_MISSING && to->bytes))
		return NULL;
	drop(to);
	*to = *from;
	if (!(how & KEEP_SOURCE)) {
		*from = (struct replayed_value){};
		return NULL;
	}
	to->room = 0;
	return from->room && !edit(to, 0) ? no_memory : NULL;
}

static const char *run_rename(const struct record *record)
{
	return transfer(record, record->db, record->argv[2], record->variant);
}

static const char *run_move(const struct record *record)
{
	struct keymap *db = read_database(record, 2);

	return db ? transfer(record, db, record->argv[1], IF_MISSING) : bad_database;
}

static const char *run_copy(const struct record *record)
{
	struct keymap *db = record->db;
	int how = KEEP_SOURCE | IF_MISSING;

	for (size_t i = 3; db && i < record->argc; i++) {
		if (resp_is(record->argv[i], "REPLACE"))
			how = KEEP_SOURCE;
		else if (resp_is(record->argv[i], "DB") && i + 1 < record->argc)
			db = read_database(record, ++i);
		else
			return bad_arguments;
	}
	return db ? transfer(record, db, record->argv[2], how) : bad_database;
}

static const char *run_select(const struct record *record)
{
	struct keymap *db = read_database(record, 1);

	if (!db)
		return bad_database;
	record->replay->db = db - record->replay->dbs;
	return NULL;
}

static const char *run_swapdb(const struct record *record)
{
	struct keymap *one = read_database(record, 1), *other = read_database(record, 2), held;

	if (!one || !other)
		return bad_database;
	held = *one;
	*one = *other;
	*other = held;
	return NULL;
}

static const char *run_flushdb(const struct record *record)
{
	flush(record->db);
	return NULL;
}

static const char *run_flushall(const struct record *record)
{
	replay_free(record->replay);
	return NULL;
}

/* The arguments from @first to @end are ranges of slots, each of @step words. */
static const char *drop_slots(const struct record *record, size_t first, size_t end, size_t step)
{
	bool dropped[CLUSTER_SLOTS] = {};

	if (first >= end || (end - first) % step)
		return bad_arguments;
	for (size_t i = first; i < end; i += step) {
		unsigned int from, to;

		if (!parse_slot(record->argv[i], &from) || !parse_slot(record->argv[i + step - 1], &to) ||
		    from > to)
			return bad_number;
		memset(dropped + from, true, to - from + 1);
	}
	for (struct keymap *db = record->replay->dbs; db < record->replay->dbs + KCACHE_DATABASES; db++)
		for (size_t i = 0; i < db->count; i++)
			if (dropped[cluster_slot(keymap_key(db, i))])
				drop(keymap_value(db, i));
	return NULL;
}

/* TRIMSLOTS RANGES COUNT FIRST LAST...: Redis has given these slots away. */
static const char *run_trimslots(const struct record *record)
{
	return drop_slots(record, 3, record->argc, 2);
}

static const char *run_sflush(const struct record *record)
{
	/* SYNC or ASYNC may follow the ranges. */
	return drop_slots(record, 1, record->argc - !(record->argc % 2), 2);
}

/* Other subcommands, such as SYNCSLOTS, only mark the stages of a slot's migration. */
static const char *run_cluster(const struct record *record)
{
	if (!resp_is(record->argv[1], "FLUSHSLOT"))
		return NULL;
	return record->argc > 2 ? drop_slots(record, 2, 3, 1) : bad_arguments;
}

static const char *run_nothing(const struct record *record __attribute__((unused)))
{
	return NULL;
}

static const char *refuse_relative(const struct record *record __attribute__((unused)))
{
	return relative_time;
}

static const char *refuse_computed(const struct record *record __attribute__((unused)))
{
	return "kcache does not compute its result; use kcache follow --once, or BGREWRITEAOF in Redis without aof-use-rdb-preamble";
}

#define MANY UINT32_MAX

static const struct replay_command commands[] = {
	{ "SET",	3, MANY, run_set, 0 },
	{ "DEL",	2, MANY, run_del, 0 },
	{ "PEXPIREAT",	3, MANY, run_expireat, 1 },
	{ "SELECT",	2, 2,	run_select, 0 },
	{ "MULTI",	1, 1,	run_nothing, 0 },
	{ "EXEC",	1, 1,	run_nothing, 0 },
	{ "UNLINK",	2, MANY, run_del, 0 },
	{ "INCR",	2, 2,	run_incr, 1 },
	{ "INCRBY",	3, 3,	run_incr, 1 },
	{ "DECR",	2, 2,	run_incr, -1 },
	{ "DECRBY",	3, 3,	run_incr, -1 },
	{ "SETNX",	3, 3,	run_set, IF_MISSING },
	{ "GETSET",	3, 3,	run_set, 0 },
	{ "GETDEL",	2, 2,	run_del, 0 },
	{ "DELEX",	2, 4,	run_del, ONE_KEY },
	{ "DELIFEQ",	3, 3,	run_del, ONE_KEY },
	{ "MSET",	3, MANY, run_mset, 0 },
	{ "MSETNX",	3, MANY, run_mset, IF_MISSING },
	{ "MSETEX",	4, MANY, run_msetex, 0 },
	{ "EXPIREAT",	3, MANY, run_expireat, 1000 },
	{ "PERSIST",	2, 2,	run_persist, 0 },
	{ "APPEND",	3, 3,	run_append, 0 },
	{ "SETRANGE",	4, 4,	run_setrange, 0 },
	{ "SETBIT",	4, 4,	run_setbit, 0 },
	{ "RENAME",	3, 3,	run_rename, 0 },
	{ "RENAMENX",	3, 3,	run_rename, IF_MISSING },
	{ "MOVE",	3, 3,	run_move, 0 },
	{ "COPY",	3, MANY, run_copy, 0 },
	{ "SWAPDB",	3, 3,	run_swapdb, 0 },
	{ "FLUSHDB",	1, 2,	run_flushdb, 0 },
	{ "FLUSHALL",	1, 2,	run_flushall, 0 },
	{ "PING",	1, 2,	run_nothing, 0 },
	{ "FUNCTION",	2, MANY, run_nothing, 0 },
	{ "SCRIPT",	2, MANY, run_nothing, 0 },
	{ "CLUSTER",	2, MANY, run_cluster, 0 },
	{ "TRIMSLOTS",	5, MANY, run_trimslots, 0 },
	{ "SFLUSH",	3, MANY, run_sflush, 0 },
	{ "SETEX",	1, MANY, refuse_relative, 0 },
	{ "PSETEX",	1, MANY, refuse_relative, 0 },
	{ "EXPIRE",	1, MANY, refuse_relative, 0 },
	{ "PEXPIRE",	1, MANY, refuse_relative, 0 },
	{ "BITOP",	1, MANY, refuse_computed, 0 },
	{ "BITFIELD",	1, MANY, refuse_computed, 0 },
	{ "PFADD",	1, MANY, refuse_computed, 0 },
	{ "PFCOUNT",	1, MANY, refuse_computed, 0 },
	{ "PFMERGE",	1, MANY, refuse_computed, 0 },
	{ "RESTORE",	1, MANY, refuse_computed, 0 },
	{ "RESTORE-ASKING", 1, MANY, refuse_computed, 0 },
};

/* Nearly every record is a SET, which is the first command. */
static const struct replay_command *find_command(struct resp_str name)
{
	if (name.len == strlen("SET") && !memcmp(name.ptr, "SET", strlen("SET")))
		return commands;
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (resp_is(name, commands[i].name))
			return &commands[i];
	return NULL;
}

const char *replay_command(struct replay *replay, size_t argc, const struct resp_str *argv)
{
	const struct replay_command *command = find_command(argv[0]);

	if (!command)
		return "only commands on string keys can be restored; kcache follow --once copies a running server's strings and skips the rest";
	if (argc < command->min_argc || argc > command->max_argc)
		return bad_arguments;
	return command->run(&(struct record){ replay, &replay->dbs[replay->db], argc, argv,
					      command->variant });
}

void replay_init(struct replay *replay, size_t value_max)
{
	*replay = (struct replay){ .value_max = value_max };
	for (size_t db = 0; db < KCACHE_DATABASES; db++)
		replay->dbs[db].value_size = sizeof(struct replayed_value);
}

void replay_free(struct replay *replay)
{
	for (size_t db = 0; db < KCACHE_DATABASES; db++)
		flush(&replay->dbs[db]);
}
