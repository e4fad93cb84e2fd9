// SPDX-License-Identifier: MIT
/* Commands on a part of a value, its bits, or the decimal fraction that it spells. */
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/overlay/overlay.h"
#include "server/reply.h"
#include "server/store.h"

/* Room for the largest long double, written out. */
#define FLOAT_TEXT_MAX	5120
/* Most values come whole with the first try. */
#define FIRST_READ	1024
/* The lengths of the values that are kept for the next edit. */
#define KEPT_MIN	(4U << 10)
#define KEPT_MAX	(16U << 20)

/* Turn @item into the new value. Returns 0 to store that, 1 to leave the key alone, or an error. */
typedef int edit_fn(struct item *item, void *arg);

/*
 * The long value that was edited last. A bitmap or a table of records is edited again and again,
 * and is not read again while it has this version, which no other value will ever have.
 */
static struct item last_edited;

static int load_for_edit(struct item *item, unsigned int db, struct resp_str key)
{
	struct kcache_op op;

	if (last_edited.version && !overlay_is_open) {
		kcache_prep_db(db, &op, KCACHE_OP_STAT, key.ptr, key.len);
		op.flags = KCACHE_F_PEEK;
		if (!store_exec(&op) && op.reply.version == last_edited.version) {
			item_move(item, &last_edited);
			return 0;
		}
	}
	return item_load(item, db, key, KCACHE_F_PEEK);
}

/* The key keeps its TTL and its mark. Returns the length of the value, or an error. */
static int edit_key(struct client *client, struct resp_str key, edit_fn *edit, void *arg)
{
	int64_t give_up = 0;
	SCOPED_ITEM(item);
	size_t len;
	int result;

	do {
		result = load_for_edit(&item, client->db, key);
		if (!result)
			result = edit(&item, arg);
		if (!result)
			result = store_replace(client->db, key, &item.version, item_value(&item),
					       (struct expiry){ KCACHE_NO_TTL, KCACHE_F_KEEP_TTL | item.mark });
	} while (keep_trying(&result, &give_up));
	if (result < 0)
		return result;
	len = item.len;
	/* What the overlay holds may never be committed, and has no version of its own. */
	if (len >= KEPT_MIN && len <= MIN(KEPT_MAX, server.max_buffers / 8) && !overlay_is_open)
		item_move(&last_edited, &item);
	return (int)len;
}

/* Pad with zero bytes to at least @len. */
static int lengthen(struct item *item, uint64_t len)
{
	char *data;

	if (len <= item->len)
		return 0;
	if (len > KCACHE_VALUE_MAX)
		return -EMSGSIZE;
	/* Long padding from calloc() takes no memory until the cache has agreed to hold it. */
	data = calloc(1, len + 1);
	if (!data)
		return -ENOMEM;
	memcpy(data, item_value(item).ptr, item->len);
	free(item->data);
	item->data = data;
	item->len = len;
	return 0;
}

struct patch {
	int64_t offset;
	struct resp_str bytes;
};

static int apply_patch(struct item *item, void *arg)
{
	const struct patch *patch = arg;
	int err;

	if (!patch->bytes.len)
		return 1;
	err = lengthen(item, (uint64_t)patch->offset + patch->bytes.len);
	if (!err)
		memcpy(item->data + patch->offset, patch->bytes.ptr, patch->bytes.len);
	return err;
}

static void run_setrange(struct client *client, const struct request *request)
{
	struct patch patch = { .bytes = request->argv[3] };

	if (!arg_integer(client, request->argv[2], &patch.offset))
		return;
	if (patch.offset < 0)
		reply_error(client, "ERR offset is out of range");
	else
		reply_count(client, edit_key(client, request->argv[1], apply_patch, &patch));
}

/* From @first to @last inclusive; negative ones count from the end. */
struct range {
	int64_t first, last;
	int shift;	/* 3 if they count bits */
};

/* Make @range lie within a value of @size bytes. Returns how many of them it touches. */
static size_t fit_range(struct range *range, int64_t size)
{
	int64_t units = size << range->shift;

	if (range->last < 0 && range->first < 0 && range->first > range->last)
		return 0;
	if (range->first < 0)
		range->first = range->first < -units ? 0 : range->first + units;
	if (range->last < 0)
		range->last = range->last < -units ? 0 : range->last + units;
	if (range->last >= units)
		range->last = units - 1;
	if (range->first > range->last)
		return 0;
	return (range->last >> range->shift) - (range->first >> range->shift) + 1;
}

/* Read the bytes that @range touches, and no others of a long value. It is fitted to the value. */
static int load_range(struct client *client, struct resp_str key, struct range *range,
		      struct item *part)
{
	const struct range asked = *range;
	int64_t give_up = 0;
	struct kcache_op op;
	int result;

	kcache_prep_db(client->db, &op, KCACHE_OP_GET, key.ptr, key.len);
	op.flags = KCACHE_F_RANGE;
	op.buf_len = FIRST_READ;
	do {
		int64_t offset;

		item_free(part);
		result = store_exec_alloc(&op, &part->data);
		if (result < 0)
			return result == -ENOENT ? 0 : result;
		*range = asked;
		part->len = fit_range(range, op.reply.size);
		offset = range->first >> range->shift;
		if (!part->len)
			return 0;
		if (offset >= op.offset && offset + (int64_t)part->len <= op.offset + result) {
			memmove(part->data, part->data + (offset - op.offset), part->len);
			return 0;
		}
		/* With room to spare, in case the value is being appended to. */
		op.flags |= KCACHE_F_PEEK;
		op.offset = offset;
		op.buf_len = part->len + (asked.last < 0 ? part->len / 4 + FIRST_READ : 0);
		result = -ECANCELED;
	} while (keep_trying(&result, &give_up));
	return result;
}

static bool arg_range(struct client *client, const struct request *request, struct range *range)
{
	return arg_integer(client, request->argv[2], &range->first) &&
	       arg_integer(client, request->argv[3], &range->last);
}

static void run_getrange(struct client *client, const struct request *request)
{
	struct range range = {};
	SCOPED_ITEM(part);
	int err;

	if (!arg_range(client, request, &range))
		return;
	err = load_range(client, request->argv[1], &range, &part);
	if (err)
		reply_failure(client, err);
	else
		reply_bulk(client, item_value(&part));
}

/* Bit 0 is the highest of the first byte. */
static int64_t count_bits(struct client *client, struct resp_str key, struct range range)
{
	SCOPED_ITEM(part);
	int err = load_range(client, key, &range, &part);
	unsigned char *bytes = (unsigned char *)part.data;
	int64_t count = 0;
	size_t at = 0;

	if (err || !part.len)
		return err;
	if (range.shift) {
		bytes[0] &= 0xff >> range.first % 8;
		bytes[part.len - 1] &= 0xff << (7 - range.last % 8);
	}
	for (uint64_t word; at + sizeof(word) <= part.len; at += sizeof(word)) {
		memcpy(&word, bytes + at, sizeof(word));
		count += __builtin_popcountll(word);
	}
	for (; at < part.len; at++)
		count += __builtin_popcount(bytes[at]);
	return count;
}

static void run_bitcount(struct client *client, const struct request *request)
{
	struct range range = { .last = -1 };

	if (request->argc == 3 || request->argc > 5) {
		reply_syntax_error(client);
		return;
	}
	if (request->argc > 2 && !arg_range(client, request, &range))
		return;
	if (request->argc == 5 && resp_is(request->argv[4], "bit")) {
		range.shift = 3;
	} else if (request->argc == 5 && !resp_is(request->argv[4], "byte")) {
		reply_syntax_error(client);
		return;
	}
	reply_count(client, count_bits(client, request->argv[1], range));
}

static bool arg_bit_offset(struct client *client, struct resp_str arg, int64_t *offset)
{
	if (resp_to_int(arg, offset) && *offset >= 0 && *offset / 8 < KCACHE_VALUE_MAX)
		return true;
	reply_error(client, "ERR bit offset is not an integer or out of range");
	return false;
}

static void run_getbit(struct client *client, const struct request *request)
{
	int64_t bit;

	if (arg_bit_offset(client, request->argv[2], &bit))
		reply_count(client,
			    count_bits(client, request->argv[1], (struct range){ bit, bit, 3 }));
}

struct bit_change {
	int64_t offset;
	bool on, was_on;
};

static int change_bit(struct item *item, void *arg)
{
	struct bit_change *change = arg;
	size_t at = change->offset / 8, len = item->len;
	int mask = 0x80 >> change->offset % 8;
	int err = lengthen(item, at + 1);

	if (err)
		return err;
	change->was_on = item->data[at] & mask;
	if (change->was_on == change->on)
		return item->len == len;
	item->data[at] ^= mask;
	return 0;
}

static void run_setbit(struct client *client, const struct request *request)
{
	struct bit_change change = { .on = resp_is(request->argv[3], "1") };
	int result;

	if (!arg_bit_offset(client, request->argv[2], &change.offset))
		return;
	if (!change.on && !resp_is(request->argv[3], "0")) {
		reply_error(client, "ERR bit is not an integer or out of range");
		return;
	}
	result = edit_key(client, request->argv[1], change_bit, &change);
	reply_count(client, result < 0 ? result : change.was_on);
}

static bool parse_float(struct resp_str str, long double *value)
{
	char text[FLOAT_TEXT_MAX], *end;

	if (!str.len || str.len >= sizeof(text) || isspace((unsigned char)str.ptr[0]))
		return false;
	memcpy(text, str.ptr, str.len);
	text[str.len] = '\0';
	errno = 0;
	*value = strtold(text, &end);
	return end == text + str.len && !isnan(*value) &&
	       !(errno == ERANGE && (isinf(*value) || *value == 0));
}

struct float_sum {
	struct resp_str increment;
	char text[FLOAT_TEXT_MAX];
};

static int add_float(struct item *item, void *arg)
{
	struct float_sum *sum = arg;
	long double value = 0, increment;
	int len;

	if ((item->version && !parse_float(item_value(item), &value)) ||
	    !parse_float(sum->increment, &increment))
		return -EILSEQ;
	value += increment;
	if (!isfinite(value))
		return -EDOM;
	len = snprintf(sum->text, sizeof(sum->text), "%.17Lf", value);
	while (sum->text[len - 1] == '0')
		len--;
	sum->text[len - (sum->text[len - 1] == '.')] = '\0';
	if (!strcmp(sum->text, "-0"))
		memcpy(sum->text, "0", 2);
	item->len = 0;
	return apply_patch(item, &(struct patch){ .bytes = text_str(sum->text) });
}

static void run_incrbyfloat(struct client *client, const struct request *request)
{
	struct float_sum sum = { .increment = request->argv[2] };
	int result = edit_key(client, request->argv[1], add_float, &sum);

	if (result == -EILSEQ)
		reply_error(client, "ERR value is not a valid float");
	else if (result == -EDOM)
		reply_error(client, "ERR increment would produce NaN or Infinity");
	else if (result < 0)
		reply_failure(client, result);
	else
		reply_text(client, sum.text);
}

const struct command edit_commands[] = {
	COMMAND("getrange", run_getrange, 4, CMD_READ, ONE_KEY),
	COMMAND("substr", run_getrange, 4, CMD_READ, ONE_KEY),
	COMMAND("setrange", run_setrange, 4, CMD_STORE, ONE_KEY),
	COMMAND("getbit", run_getbit, 3, CMD_READ, ONE_KEY),
	COMMAND("setbit", run_setbit, 4, CMD_STORE, ONE_KEY),
	COMMAND("bitcount", run_bitcount, -2, CMD_READ, ONE_KEY),
	COMMAND("incrbyfloat", run_incrbyfloat, 3, CMD_STORE, ONE_KEY),
	{}
};
