// SPDX-License-Identifier: MIT
/* Listing keys: SCAN and KEYS. */
#include "scan.h"

#include <stdio.h>
#include <stdlib.h>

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
		op.scan.count = count < PAGE_KEYS ? count : PAGE_KEYS;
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

static int compare_keys(const void *a, const void *b)
{
	return compare_strings(*(const struct resp_str *)a, *(const struct resp_str *)b);
}

int key_list_sort(struct key_list *list)
{
	char *at = list->bulks.data;
	size_t kept = 0;

	list->keys = calloc(list->count + 1, sizeof(*list->keys));
	if (!list->keys)
		return -ENOMEM;
	for (size_t i = 0; i < list->count; i++) {
		list->keys[i].len = strtoul(at + 1, &at, 10);
		list->keys[i].ptr = at + 2;
		at += list->keys[i].len + 4;
	}
	qsort(list->keys, list->count, sizeof(*list->keys), compare_keys);
	for (size_t i = 0; i < list->count; i++) {
		if (!kept || compare_strings(list->keys[kept - 1], list->keys[i]))
			list->keys[kept++] = list->keys[i];
	}
	list->count = kept;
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

	if (!err)
		err = key_list_sort(&list);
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
