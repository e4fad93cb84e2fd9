// SPDX-License-Identifier: MIT
#include <stdint.h>

#include "escape.h"

#define BLOCK		16
#define SHOWN_MAX	120
#define ESCAPE_MAX	sizeof("\\udcff")

/* The length of the UTF-8 sequence of two or more bytes at @at, or 0 if there is none. */
static size_t decode_utf8(const uint8_t *at, size_t room, uint32_t *code)
{
	static const uint32_t least[] = { [2] = 0x80, 0x800, 0x10000 };
	size_t len = 2 + (*at >= 0xe0) + (*at >= 0xf0);

	if (*at < 0xc0 || *at > 0xf4 || len > room)
		return 0;
	*code = *at & (0x7f >> len);
	for (size_t i = 1; i < len; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (at[i] & 0x3f);
	}
	if (*code < least[len] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return len;
}

/* C1 controls, the no-break space, and characters that have no width or reorder a line. */
static bool is_hidden(uint32_t code)
{
	return code <= 0xa0 || code == 0x61c || code == 0x200b || code == 0x200e ||
	       code == 0x200f || (code >= 0x2028 && code <= 0x202f) ||
	       (code >= 0x2060 && code <= 0x2069) || code == 0xfeff;
}

/* Whether the BLOCK bytes at @at are all from ' ' to '~'. */
static bool all_plain(const uint8_t *at)
{
	uint8_t bytes __attribute__((vector_size(BLOCK)));
	uint64_t odd[2];

	memcpy(&bytes, at, BLOCK);
	bytes = (typeof(bytes))((bytes < ' ') | (bytes > '~'));
	memcpy(odd, &bytes, BLOCK);
	return !(odd[0] | odd[1]);
}

/* The length of the printable character at @at, or 0. */
static inline size_t printable_len(const uint8_t *at, size_t room)
{
	uint32_t code;
	size_t len;

	if (*at < 0x80)
		return *at >= ' ' && *at <= '~';
	len = decode_utf8(at, room, &code);
	return len && !is_hidden(code) ? len : 0;
}

bool is_printable(const void *data, size_t len)
{
	const uint8_t *at = data, *end = at + len;

	while (end - at > BLOCK && all_plain(at))
		at += BLOCK;
	if (len >= BLOCK && end - at <= BLOCK && all_plain(end - BLOCK))
		return true;
	for (size_t step; at < end; at += step) {
		step = printable_len(at, end - at);
		if (!step)
			return false;
	}
	return true;
}

static inline char *add_escape(char *out, char letter, uint32_t number, int digits)
{
	*out++ = '\\';
	*out++ = letter;
	while (digits--)
		*out++ = "0123456789abcdef"[number >> 4 * digits & 15];
	return out;
}

/* Write the first character or byte of *@from to @out, and advance both. */
static inline char *escape_one(char *out, const uint8_t **from, size_t room, bool json)
{
	static const char letters[256] = {
		['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't',
	};
	const uint8_t *at = (*from)++;
	size_t len = printable_len(at, room);
	uint32_t code = *at;

	if (letters[*at]) {
		*out++ = '\\';
		*out++ = letters[*at];
		return out;
	}
	if (len) {
		*from = at + len;
		while (len--)
			*out++ = (char)*at++;
		return out;
	}
	if (!json)
		return add_escape(out, 'x', code, 2);
	if (code >= 0x80) {
		len = decode_utf8(at, room, &code);
		if (len)
			*from = at + len;
		else
			code = 0xdc00 | *at;
	}
	return add_escape(out, 'u', code, 4);
}

static void put_escaped(FILE *out, const uint8_t *at, size_t len, bool json)
{
	const uint8_t *end = at + len;
	char chunk[4096], *next = chunk;

	*next++ = '"';
	while (at < end) {
		if (*at >= ' ' && *at <= '~' && *at != '"' && *at != '\\')
			*next++ = (char)*at++;
		else
			next = escape_one(next, &at, end - at, json);
		if (next > chunk + sizeof(chunk) - ESCAPE_MAX) {
			fwrite(chunk, 1, next - chunk, out);
			next = chunk;
		}
	}
	*next++ = '"';
	fwrite(chunk, 1, next - chunk, out);
}

void put_quoted(FILE *out, const void *data, size_t len)
{
	put_escaped(out, data, len, false);
}

void put_json(FILE *out, const void *data, size_t len)
{
	put_escaped(out, data, len, true);
}

const char *quoted_bytes(const void *data, size_t len)
{
	static __thread char texts[4][SHOWN_MAX + ESCAPE_MAX + sizeof("\"...")];
	static __thread unsigned int turn;
	const uint8_t *at = data, *end = at + len;
	char *text = texts[turn++ % 4], *next = text;

	*next++ = '"';
	while (at < end && next < text + SHOWN_MAX)
		next = escape_one(next, &at, end - at, false);
	stpcpy(next, at < end ? "\"..." : "\"");
	return text;
}
