// SPDX-License-Identifier: MIT
/*
 * A message that is incomplete is only checked, from where the last call left
 * off. Once it is whole, a second pass notes where its parts lie. So nothing
 * points into input that may yet move, and no byte is looked at more than twice.
 */
#include "resp.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#define SHORT_HEADER_MAX ((ssize_t)sizeof("$999\r\n") - 1)

/* The functions that read one part return an offset or, like the reader, 0 or an error. */

bool resp_to_int(struct resp_str str, int64_t *number)
{
	bool negative = str.len && str.ptr[0] == '-';
	size_t digits = str.len - negative;
	uint64_t value = 0;

	if (!digits || digits > 19 || (str.ptr[negative] == '0' && str.len > 1))
		return false;
	for (size_t i = negative; i < str.len; i++) {
		unsigned int digit = (unsigned char)str.ptr[i] - '0';

		if (digit > 9)
			return false;
		value = value * 10 + digit;
	}
	if (value > (uint64_t)INT64_MAX + negative)
		return false;
	*number = (int64_t)(negative ? -value : value);
	return true;
}

void resp_reader_init(struct resp_reader *reader, struct resp_limits limits)
{
	*reader = (struct resp_reader){ .limits = limits };
}

void resp_reader_reset(struct resp_reader *reader)
{
	free(reader->argv);
	free(reader->reply);
	resp_reader_init(reader, reader->limits);
}

static ssize_t end_message(struct resp_reader *reader, ssize_t result)
{
	reader->checked = 0;
	reader->searched = 0;
	return result;
}

static ssize_t reject_message(struct resp_reader *reader, int err, size_t at, const char *error)
{
	reader->error = error;
	reader->error_at = at;
	return end_message(reader, -err);
}

static ssize_t wait_for(struct resp_reader *reader, size_t need)
{
	reader->need = need;
	return 0;
}

static ssize_t too_long(struct resp_reader *reader, size_t at)
{
	return reject_message(reader, EMSGSIZE, at, "message is too long");
}

static ssize_t no_memory(struct resp_reader *reader)
{
	return reject_message(reader, ENOMEM, 0, "out of memory");
}

static inline ssize_t read_crlf(struct resp_reader *reader, const char *data, size_t len,
				size_t at, const char *error)
{
	if (at + 2 <= len && !memcmp(data + at, "\r\n", 2))
		return (ssize_t)at + 2;
	if (at + 2 <= len || (at < len && data[at] != '\r'))
		return reject_message(reader, EPROTO, at, error);
	return wait_for(reader, at + 2);
}

/* The number, at most @max, and the CRLF that follow the type byte at @at. */
static inline ssize_t read_length(struct resp_reader *reader, const char *data, size_t len,
				  size_t at, size_t max, size_t *length, const char *error)
{
	size_t first = at + 1;
	uint64_t value = 0;

	for (at = first; at < len; at++) {
		unsigned int digit = (unsigned char)data[at] - '0';

		if (digit > 9)
			break;
		value = value * 10 + digit;
		if (value > max)
			return reject_message(reader, EMSGSIZE, first, error);
		/* No digit may follow a leading zero. */
		if (!value) {
			at++;
			break;
		}
	}
	if (at == first && at < len)
		return reject_message(reader, EPROTO, at, error);
	*length = value;
	return read_crlf(reader, data, len, at, error);
}

static inline ssize_t read_bulk(struct resp_reader *reader, const char *data, size_t len,
				size_t at, struct resp_str *str)
{
	size_t size;
	ssize_t start = read_length(reader, data, len, at, reader->limits.bulk, &size,
				    "invalid bulk length");

	if (start <= 0)
		return start;
	if (start + size + 2 > reader->limits.message)
		return too_long(reader, at);
	*str = (struct resp_str){ data + start, size };
	return read_crlf(reader, data, len, start + size, "invalid CRLF after a bulk string");
}

/* Check the arguments that are missing, and note them in @argv unless that is NULL. */
static inline ssize_t read_arguments(struct resp_reader *reader, const char *data, size_t len,
				     size_t at, size_t missing, struct resp_str *argv)
{
	for (; missing; missing--) {
		struct resp_str unused;
		ssize_t end;

		if (at == len)
			end = wait_for(reader, at + 1);
		else if (data[at] != RESP_BULK)
			end = reject_message(reader, EPROTO, at, "expected '$'");
		else
			end = read_bulk(reader, data, len, at, argv ? argv++ : &unused);
		if (!end) {
			reader->checked = at;
			reader->missing = missing;
		}
		if (end <= 0)
			return end;
		at = end;
	}
	return (ssize_t)at;
}

static bool reserve_argv(struct resp_reader *reader, size_t count)
{
	struct resp_str *argv;

	if (count <= reader->argv_room)
		return true;
	count += count / 2 + 8;
	argv = reallocarray(reader->argv, count, sizeof(*argv));
	if (!argv)
		return false;
	reader->argv = argv;
	reader->argv_room = count;
	return true;
}

/* A sound header whose number is not 0. Returns its end, or NULL for any other and for some short ones. */
static inline const char *read_usual_header(const char *at, const char *end, char type,
					    size_t *number)
{
	if (end - at < SHORT_HEADER_MAX || *at != type)
		return NULL;
	*number = (unsigned char)at[1] - (size_t)'0';
	if (*number - 1 > 8)
		return NULL;
	at += 2;
	for (int more = 0; more < 2; more++, at++) {
		unsigned int digit = (unsigned char)*at - '0';

		if (digit > 9)
			break;
		*number = *number * 10 + digit;
	}
	while (memcmp(at, "\r\n", 2)) {
		unsigned int digit = (unsigned char)*at++ - '0';

		if (digit > 9 || end - at < 2 || *number > INT32_MAX / 10)
			return NULL;
		*number = *number * 10 + digit;
	}
	return at + 2;
}

/*
 * The usual command: whole, sound and without empty arguments. Returns 0 for any other, and
 * leaves it to read_array(). This saves a twentieth of server-timing's pipelined commands.
 */
static __always_inline ssize_t read_usual_command(struct resp_reader *reader, const char *data,
						  size_t len)
{
	const char *end = data + (len < reader->limits.message ? len : reader->limits.message);
	size_t count, size, bulk_max = reader->limits.bulk;
	const char *at = read_usual_header(data, end, RESP_ARRAY, &count);
	struct resp_str *arg = reader->argv;

	if (!at || reader->checked || count > reader->argv_room || count > reader->limits.elements)
		return 0;
	for (struct resp_str *last = arg + count; arg < last; arg++) {
		at = read_usual_header(at, end, RESP_BULK, &size);
		if (!at || size > bulk_max || size + 2 > (size_t)(end - at) ||
		    memcmp(at + size, "\r\n", 2))
			return 0;
		*arg = (struct resp_str){ at, size };
		at += size + 2;
	}
	reader->argc = count;
	return at - data;
}

static ssize_t read_array(struct resp_reader *reader, const char *data, size_t len)
{
	size_t count;
	ssize_t first = read_length(reader, data, len, 0, reader->limits.elements, &count,
				    "invalid multibulk length");

	if (first <= 0)
		return first;
	if (reader->checked || count > reader->argv_room) {
		ssize_t end;

		if (!reader->checked) {
			reader->checked = first;
			reader->missing = count;
		}
		end = read_arguments(reader, data, len, reader->checked, reader->missing, NULL);
		if (end <= 0)
			return end;
		reader->checked = 0;
		if (!reserve_argv(reader, count))
			return no_memory(reader);
	}
	reader->argc = count;
	return read_arguments(reader, data, len, first, count, reader->argv);
}

ssize_t resp_read_command(struct resp_reader *reader, const char *data, size_t len)
{
	ssize_t size;

	if (!len)
		return wait_for(reader, 1);
	size = read_usual_command(reader, data, len);
	if (size)
		return size;
	if (data[0] != RESP_ARRAY)
		return reject_message(reader, EPROTO, 0, "expected '*'");
	if (len > 1 && data[1] == '0')
		return reject_message(reader, EPROTO, 1, "invalid multibulk length");
	return read_array(reader, data, len);
}

/* The end of the line that starts at @at. */
static ssize_t read_line(struct resp_reader *reader, const char *data, size_t len, size_t at,
			 const char *error)
{
	size_t from = reader->searched > at ? reader->searched : at;
	size_t limit = len - at < RESP_LINE_MAX ? len : at + RESP_LINE_MAX;
	const char *newline = memchr(data + from, '\n', limit - from);

	reader->searched = 0;
	if (newline)
		return newline + 1 - data;
	if (limit - at == RESP_LINE_MAX)
		return reject_message(reader, EMSGSIZE, at, error);
	reader->searched = len;
	return wait_for(reader, len + 1);
}

/* What the backslash before *@from stands for between double quotes. */
static char unescape(char **from, const char *end)
{
	static const char letters[] = "nrtba", bytes[] = "\n\r\t\b\a";
	char *at = (*from)++;
	const char *letter = memchr(letters, *at, sizeof(letters) - 1);

	if (*at == 'x' && end - at > 2 && isxdigit((unsigned char)at[1]) &&
	    isxdigit((unsigned char)at[2])) {
		*from += 2;
		return (char)strtol((char[]){ at[1], at[2], 0 }, NULL, 16);
	}
	return *(letter ? &bytes[letter - letters] : at);
}

/* Unquote the word at @from in place. Returns its end, or NULL if its quotes are unbalanced. */
static char *read_word(char *from, const char *end, struct resp_str *word)
{
	char *to = from, quote = 0;

	word->ptr = from;
	while (from < end && (quote || !isspace((unsigned char)*from))) {
		char c = *from++;

		if (quote && c == quote) {
			word->len = to - word->ptr;
			return from == end || isspace((unsigned char)*from) ? from : NULL;
		}
		if (!quote && (c == '"' || c == '\''))
			quote = c;
		else if (c == '\\' && from < end && quote == '"')
			*to++ = unescape(&from, end);
		else if (c == '\\' && from < end && quote && *from == quote)
			*to++ = *from++;
		else
			*to++ = c;
	}
	word->len = to - word->ptr;
	return quote ? NULL : from;
}

static ssize_t read_inline(struct resp_reader *reader, char *data, size_t len)
{
	ssize_t size = read_line(reader, data, len, 0, "too big inline request");
	char *at = data;

	if (size <= 0)
		return size;
	if ((size_t)size > reader->limits.message)
		return too_long(reader, 0);
	for (reader->argc = 0;; reader->argc++) {
		while (at < data + size && isspace((unsigned char)*at))
			at++;
		if (at == data + size)
			return size;
		if (reader->argc == reader->limits.elements)
			return reject_message(reader, EMSGSIZE, at - data, "too many arguments");
		if (!reserve_argv(reader, reader->argc + 1))
			return no_memory(reader);
		at = read_word(at, data + size - 1, &reader->argv[reader->argc]);
		if (!at)
			return reject_message(reader, EPROTO, 0, "unbalanced quotes in request");
	}
}

/* A line that ends in CRLF, less its type byte. */
static ssize_t read_simple(struct resp_reader *reader, const char *data, size_t len, size_t at,
			   struct resp_str *str)
{
	ssize_t end = read_line(reader, data, len, at, "line is too long");

	if (end <= 0)
		return end;
	if (data[end - 2] != '\r')
		return reject_message(reader, EPROTO, end - 1, "expected CRLF");
	*str = (struct resp_str){ data + at + 1, end - at - 3 };
	return end;
}

/* Redis passes over an array of negative length. */
static ssize_t read_negative_array(struct resp_reader *reader, const char *data, size_t len)
{
	struct resp_str line;
	ssize_t end = read_simple(reader, data, len, 0, &line);
	int64_t count;

	if (end > 0 && !resp_to_int(line, &count))
		return reject_message(reader, EPROTO, 1, "invalid multibulk length");
	reader->argc = 0;
	return end;
}

ssize_t resp_read_request(struct resp_reader *reader, char *data, size_t len)
{
	ssize_t size;

	if (!len)
		return wait_for(reader, 1);
	size = read_usual_command(reader, data, len);
	if (size)
		return size;
	if (data[0] != RESP_ARRAY)
		return read_inline(reader, data, len);
	if (len > 1 && data[1] == '-')
		return read_negative_array(reader, data, len);
	return read_array(reader, data, len);
}

static ssize_t read_scalar(struct resp_reader *reader, const char *data, size_t len, size_t at,
			   struct resp_value *value)
{
	ssize_t end = read_simple(reader, data, len, at, &value->str);
	bool sound = true;

	if (end <= 0)
		return end;
	if (value->type == RESP_INTEGER) {
		sound = resp_to_int(value->str, &value->integer);
	} else if (value->type == RESP_BOOLEAN) {
		value->integer = resp_is(value->str, "t");
		sound = value->integer || resp_is(value->str, "f");
	} else if (value->type == RESP_NULL) {
		sound = data[at] == RESP_NULL ? !value->str.len : resp_is(value->str, "-1");
	}
	return sound ? end : reject_message(reader, EPROTO, at, "invalid value");
}

/* One value, without its elements. */
static ssize_t read_value(struct resp_reader *reader, const char *data, size_t len, size_t at,
			  struct resp_value *value)
{
	size_t count = 0;
	ssize_t end;

	if (at == len)
		return wait_for(reader, at + 1);
	*value = (struct resp_value){ .type = (unsigned char)data[at], .str.ptr = "" };
	if ((data[at] == RESP_BULK || data[at] == RESP_ARRAY) && at + 1 < len &&
	    data[at + 1] == '-')
		value->type = RESP_NULL;

	switch ((int)value->type) {
	case RESP_STATUS:
	case RESP_ERROR:
	case RESP_INTEGER:
	case RESP_NULL:
	case RESP_BOOLEAN:
	case RESP_DOUBLE:
	case RESP_BIG_NUMBER:
		return read_scalar(reader, data, len, at, value);
	case '!':
		value->type = RESP_ERROR;
		return read_bulk(reader, data, len, at, &value->str);
	case RESP_BULK:
	case RESP_VERBATIM:
		return read_bulk(reader, data, len, at, &value->str);
	case RESP_ARRAY:
	case RESP_SET:
	case RESP_PUSH:
	case RESP_MAP:
	case RESP_ATTRIBUTE:
		end = read_length(reader, data, len, at, reader->limits.elements, &count,
				  "invalid multibulk length");
		if (value->type == RESP_MAP || value->type == RESP_ATTRIBUTE)
			count = 2 * count + (value->type == RESP_ATTRIBUTE);
		value->count = (uint32_t)count;
		return end;
	default:
		return reject_message(reader, EPROTO, at, "unknown type");
	}
}

static ssize_t note_values(struct resp_reader *reader, const char *data, size_t len)
{
	size_t at = 0;

	if (reader->seen > reader->reply_room) {
		free(reader->reply);
		reader->reply = calloc(reader->seen, sizeof(*reader->reply));
		reader->reply_room = reader->reply ? reader->seen : 0;
		if (!reader->reply)
			return no_memory(reader);
	}
	for (size_t i = 0; i < reader->seen; i++)
		at = read_value(reader, data, len, at, &reader->reply[i]);
	/* From the end, so that each element's span is known before its parent's. */
	for (size_t i = reader->seen; i--;) {
		struct resp_value *value = &reader->reply[i];

		value->span = 1;
		for (uint32_t left = value->count; left; left--)
			value->span += value[value->span].span;
	}
	return end_message(reader, (ssize_t)at);
}

ssize_t resp_read_reply(struct resp_reader *reader, const char *data, size_t len)
{
	if (!reader->checked) {
		reader->missing = 1;
		reader->seen = 0;
	}
	while (reader->missing) {
		struct resp_value value;
		ssize_t end = read_value(reader, data, len, reader->checked, &value);

		if (end <= 0)
			return end;
		if ((size_t)end > reader->limits.message)
			return too_long(reader, reader->checked);
		reader->seen++;
		reader->missing += (size_t)value.count - 1;
		if (reader->seen + reader->missing > reader->limits.elements)
			return reject_message(reader, EMSGSIZE, reader->checked, "too many values");
		reader->checked = end;
	}
	return note_values(reader, data, len);
}
