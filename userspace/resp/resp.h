/* SPDX-License-Identifier: MIT */
/* RESP, the protocol of Redis and the format of its append-only file. */
#ifndef RESP_RESP_H
#define RESP_RESP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>
#include <sys/types.h>

struct resp_str {
	const char *ptr;
	size_t len;
};

/* Whether @str is @word, in any letter case. */
static inline bool resp_is(struct resp_str str, const char *word)
{
	return str.len == strlen(word) && !strncasecmp(str.ptr, word, str.len);
}

/* Take from @text what comes before the first @separator, or all of it. */
static inline struct resp_str resp_cut(struct resp_str *text, char separator)
{
	const char *found = memchr(text->ptr, separator, text->len);
	struct resp_str head = { text->ptr, found ? (size_t)(found - text->ptr) : text->len };

	text->ptr += head.len + !!found;
	text->len -= head.len + !!found;
	return head;
}

/* Canonical decimal only, as in Redis: no '+', space, leading zero or "-0". */
bool resp_to_int(struct resp_str str, int64_t *number);

/*
 * Reading
 *
 * The caller owns the input, and passes all of it from the start of the message
 * on. The result is:
 *
 *  > 0  The message's length. What was read points into the input, and holds
 *       until the next call.
 *    0  The input is the sound start of a message. Call again with the same
 *       bytes, wherever they now lie, and more. At the end of a file, the
 *       message was cut off.
 *  < 0  -EPROTO for damage, -EMSGSIZE for a message past a limit, or -ENOMEM.
 *       @error and @error_at say what and where. The reader starts afresh.
 *
 * Time is linear in the input however that is cut up, and memory is taken only
 * for what has arrived.
 */

struct resp_limits {
	size_t bulk;		/* bytes of one string */
	size_t elements;	/* arguments of a command, or values of a reply */
	size_t message;		/* bytes of a whole message */
};

#define RESP_LIMITS_DEFAULT \
	((struct resp_limits){ .bulk = 512U << 20, .elements = 1U << 22, .message = 1U << 30 })

/* Of an inline command, a status or an error. */
#define RESP_LINE_MAX (64U << 10)

enum resp_type {
	RESP_STATUS = '+',
	RESP_ERROR = '-',	/* also a bulk error */
	RESP_INTEGER = ':',
	RESP_BULK = '$',
	RESP_ARRAY = '*',
	RESP_NULL = '_',	/* also the null string and null array of RESP2 */
	RESP_BOOLEAN = '#',
	RESP_DOUBLE = ',',
	RESP_BIG_NUMBER = '(',
	RESP_VERBATIM = '=',	/* @str starts with the format, such as "txt:" */
	RESP_MAP = '%',
	RESP_SET = '~',
	RESP_PUSH = '>',
	RESP_ATTRIBUTE = '|',	/* its last element is the value that it describes */
};

/* An aggregate's elements follow it: see resp_first() and resp_next(). */
struct resp_value {
	enum resp_type type;
	uint32_t count;		/* elements; a map has two for each pair */
	size_t span;		/* values in this one, itself included */
	struct resp_str str;	/* the text of anything but an aggregate */
	int64_t integer;	/* the value of an integer or a boolean */
};

static inline const struct resp_value *resp_first(const struct resp_value *aggregate)
{
	return aggregate + 1;
}

static inline const struct resp_value *resp_next(const struct resp_value *element)
{
	return element + element->span;
}

struct resp_reader {
	struct resp_limits limits;

	struct resp_str *argv;		/* the command that was read */
	size_t argc;
	struct resp_value *reply;	/* the reply that was read */
	size_t need;			/* after 0: the message is at least this long */
	const char *error;		/* in Redis's words, where it has them */
	size_t error_at;		/* from the start of the message */

	/* Private: how far an incomplete message has been checked. */
	size_t checked, searched, missing, seen;
	size_t argv_room, reply_room;
};

void resp_reader_init(struct resp_reader *reader, struct resp_limits limits);
/* Free the memory and forget any incomplete message. The reader stays usable. */
void resp_reader_reset(struct resp_reader *reader);

/* An array of one or more bulk strings, as in an append-only file. */
ssize_t resp_read_command(struct resp_reader *reader, const char *data, size_t len);
/* An array of bulk strings, or an inline command, which is unquoted in place. @argc may be 0. */
ssize_t resp_read_request(struct resp_reader *reader, char *data, size_t len);
/* A reply or push of RESP2 or RESP3, nested to any depth. */
ssize_t resp_read_reply(struct resp_reader *reader, const char *data, size_t len);

/*
 * Writing
 *
 * A zeroed buffer is empty. If memory runs out, @failed is set and the contents
 * are of no use, so one check before they are sent is enough.
 */

struct resp_buf {
	char *data;
	size_t len, room;
	bool failed;
};

/* Of a type byte, a 64-bit number and CRLF. */
#define RESP_HEADER_MAX 24

char *resp_buf_grow(struct resp_buf *buf, size_t more);
void resp_buf_free(struct resp_buf *buf);
/* Drop the first @len bytes. This moves the rest, so do it once for many messages. */
void resp_buf_consume(struct resp_buf *buf, size_t len);

/* Room for @more bytes after @len, which the caller then advances; or NULL. */
static inline char *resp_buf_reserve(struct resp_buf *buf, size_t more)
{
	if (more < buf->room - buf->len)
		return buf->data + buf->len;
	return resp_buf_grow(buf, more);
}

static inline void resp_put_raw(struct resp_buf *buf, const void *bytes, size_t len)
{
	char *to = resp_buf_reserve(buf, len);

	if (to && len) {
		memcpy(to, bytes, len);
		buf->len += len;
	}
}

#define resp_put_literal(buf, text) resp_put_raw(buf, "" text, sizeof(text) - 1)

/* Write a number in decimal at @to, which has RESP_HEADER_MAX bytes, and return its end. */
char *resp_format_number(char *to, int64_t number);
/* Write a header at @to, which has RESP_HEADER_MAX bytes, and return its end. */
char *resp_format_header(char *to, enum resp_type type, int64_t number);
/* An integer, or the start of an aggregate. A map counts pairs. */
void resp_put_header(struct resp_buf *buf, enum resp_type type, int64_t number);
void resp_put_bulk(struct resp_buf *buf, const void *bytes, size_t len);
void resp_put_text(struct resp_buf *buf, const char *text);
/* A number as a bulk string, as commands carry it. */
void resp_put_decimal(struct resp_buf *buf, int64_t number);
/* A status or an error. Line breaks in @text become spaces. */
void resp_put_line(struct resp_buf *buf, enum resp_type type, const char *text);
void resp_put_command(struct resp_buf *buf, size_t argc, const struct resp_str *argv);
/* A command of C strings, up to a NULL. */
void resp_put_words(struct resp_buf *buf, ...) __attribute__((sentinel));

#endif /* RESP_RESP_H */
