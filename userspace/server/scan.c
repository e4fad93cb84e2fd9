// SPDX-License-Identifier: MIT
/* Listing keys: SCAN and KEYS. */
#include "scan.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "glob.h"
#include "reply.h"
#include "store.h"

/* As many of the longest keys as fit the batch's slots, which a scan borrows. */
#define PAGE_KEYS (sizeof(batch.slots) / (KCACHE_KEY_MAX + sizeof(uint16_t)))

static struct glob pattern;

static int add_if_matching(const void *key, size_t key_len, void *arg)
{
	struct key_list *list = arg;

	if (glob_matches(&pattern, (struct resp_str){ key, key_len })) {
		resp_put_bulk(&list->bulks, key, key_len);
		list->count++;
	}
	return 0;
}

/* Examine about @count keys from *@cursor on, and add those that match. */
static int scan(struct key_list *list, struct client *client, unsigned int db,
		struct resp_str match,
		uint64_t *cursor, uint64_t count)
{
	struct kcache_op op;

	glob_compile(&pattern, match);
	kcache_prep_db(db, &op, KCACHE_OP_SCAN, pattern.prefix, pattern.prefix_len);
	kcache_op_buf(&op, batch.slots, sizeof(batch.slots));
	do {
		op.scan.cursor = *cursor;
		op.scan.count = MIN(count, PAGE_KEYS);
		if (store_exec(&op) < 0)
			return op.reply.result;
		kcache_scan_page(batch.slots, op.reply.result, add_if_matching, list);
		if (list->bulks.failed || !client_afford(client, list->bulks.len))
			return -ENOMEM;
		*cursor = op.reply.cursor;
		count -= op.scan.count;
	} while (*cursor && count);
	return 0;
}

int key_list_add_db(struct key_list *list, struct client *client, unsigned int db)
{
	return scan(list, client, db, text_str("*"), &(uint64_t){ 0 }, UINT64_MAX);
}

/* Seeded, so that nobody can choose keys that collide. */
static uint64_t hash_key(struct resp_str key, uint64_t seed)
{
	uint64_t hash = seed + key.len;

	for (size_t at = 0; at < key.len; at += sizeof(hash)) {
		uint64_t word = 0;

		if (key.len - at >= sizeof(word))
			memcpy(&word, key.ptr + at, sizeof(word));
		else
			memcpy(&word, key.ptr + at, key.len - at);
		hash = (hash ^ word) * (seed | 1);
		hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15ULL;
		hash ^= hash >> 29;
	}
	return hash;
}

int key_list_index(struct key_list *list)
{
	size_t slots = 2 * list->count + 1, kept = 0;
	struct resp_str **table = calloc(slots, sizeof(struct resp_str *));
	const char *at = list->bulks.data;
	uint64_t seed;

	list->keys = calloc(list->count + 1, sizeof(*list->keys));
	if (!table || !list->keys || getentropy(&seed, sizeof(seed))) {
		free(table);
		return -ENOMEM;
	}
	for (size_t i = 0; i < list->count; i++) {
		struct resp_str key = {};
		size_t slot;

		while (*++at != '\r')
			key.len = key.len * 10 + (*at - '0');
		key.ptr = at + 2;
		at = key.ptr + key.len + 2;
		slot = hash_key(key, seed) % slots;
		while (table[slot] && compare_strings(*table[slot], key))
			slot = (slot + 1) % slots;
		if (!table[slot]) {
			table[slot] = &list->keys[kept++];
			*table[slot] = key;
		}
	}
	list->count = kept;
	free(table);
	return 0;
}

void key_list_free(struct key_list *list)
{
	resp_buf_free(&list->bulks);
	free(list->keys);
}

static void run_keys(struct client *client, const struct request *request)
{
	struct key_list list = {};
	int err = scan(&list, client, client->db, request->argv[1], &(uint64_t){ 0 }, UINT64_MAX);

	/* A scan repeats keys when others make the table grow meanwhile. */
	if (!err)
		err = key_list_index(&list);
	if (err) {
		reply_failure(client, err);
	} else {
		reply_array(client, (int64_t)list.count);
		for (size_t i = 0; i < list.count; i++)
			reply_bulk(client, list.keys[i]);
	}
	key_list_free(&list);
}

static bool parse_cursor(struct resp_str arg, uint64_t *cursor)
{
	*cursor = 0;
	for (size_t i = 0; i < arg.len; i++) {
		unsigned int digit = (unsigned char)arg.ptr[i] - '0';

		if (digit > 9 || __builtin_mul_overflow(*cursor, 10, cursor) ||
		    __builtin_add_overflow(*cursor, digit, cursor))
			return false;
	}
	return arg.len;
}

static void run_scan(struct client *client, const struct request *request)
{
	struct resp_str match = text_str("*");
	struct key_list list = {};
	bool strings = true;
	int64_t count = 10;
	uint64_t cursor;
	char text[24];
	int err = 0;

	if (!parse_cursor(request->argv[1], &cursor)) {
		reply_error(client, "ERR invalid cursor");
		return;
	}
	for (size_t i = 2; i < request->argc; i += 2) {
		const struct resp_str *option = &request->argv[i];
		bool sound = i + 1 < request->argc;

		if (sound && resp_is(*option, "match"))
			match = option[1];
		else if (sound && resp_is(*option, "type"))
			strings = resp_is(option[1], "string");
		else if (!sound || !resp_is(*option, "count"))
			sound = false;
		else if (!arg_integer(client, option[1], &count))
			return;
		if (!sound || count < 1) {
			reply_syntax_error(client);
			return;
		}
	}

	if (strings)
		err = scan(&list, client, client->db, match, &cursor, count);
	if (err) {
		reply_failure(client, err);
	} else {
		snprintf(text, sizeof(text), "%llu", strings ? (unsigned long long)cursor : 0);
		reply_array(client, 2);
		reply_text(client, text);
		reply_elements(client, (int64_t)list.count, &list.bulks);
	}
	key_list_free(&list);
}

const struct command scan_commands[] = {
	COMMAND("scan", run_scan, -2, CMD_READ),
	COMMAND("keys", run_keys, 2, CMD_READ),
	{}
};
