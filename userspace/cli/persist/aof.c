// SPDX-License-Identifier: MIT
/*
 * A header starts a framed part, whose blocks are verified before they are replayed. A plain
 * part has only its syntax to show damage. Another dump may follow a dump's end mark, as after cat.
 */
#include <ctype.h>
#include <stdio.h>
#include <sys/param.h>

#include "aof.h"
#include "util/escape.h"
#include "util/fail.h"

/* A value full of near-records could make a search for records quadratic. */
#define SEARCHES_MAX 64

static const char rdb[] = "this is an RDB snapshot or preamble, which kcache does not read; " RDB_ADVICE;

static const struct {
	const char *start, *what;
} other_formats[] = {
	{ "REDIS0", rdb },
	{ "VALKEY0", rdb },
	{ "file ", "this is the manifest of a multi-part file; give kcache restore the folder that it lies in" },
	{ "\x1f\x8b", "this is gzip data; unpack it: zcat FILE | kcache restore -" },
	{ "\xef\xbb\xbf", "this is a byte-order mark; the file is binary, and a text editor has changed it" },
};

#define explain_at(aof, offset, ...) \
	((aof)->at = (offset), snprintf((aof)->error, sizeof((aof)->error), __VA_ARGS__))
#define refuse(aof, offset, ...) (explain_at(aof, offset, __VA_ARGS__), -1)
/* The file ends before the current record. */
#define stop_for(aof, cause, offset, ...) \
	((aof)->end = (aof)->at, (aof)->flaw = (cause), explain_at(aof, offset, __VA_ARGS__), 0)

static struct resp_str bytes_from(const struct aof *aof, size_t at)
{
	return (struct resp_str){ aof->data + at, aof->len - at };
}

static bool starts_with(struct resp_str bytes, const char *start)
{
	return strlen(start) <= bytes.len && !memcmp(bytes.ptr, start, strlen(start));
}

static int run_record(struct aof *aof, struct replay *replay, size_t len)
{
	const struct resp_str *argv = aof->reader.argv;
	const char *refusal = replay_command(replay, aof->reader.argc, argv);

	if (refusal)
		return refuse(aof, aof->at, "cannot restore %s%s%s: %s",
			      quoted_bytes(argv[0].ptr, argv[0].len), aof->reader.argc > 1 ? " " : "",
			      aof->reader.argc > 1 ? quoted_bytes(argv[1].ptr, argv[1].len) : "",
			      refusal);
	aof->at += len;
	return 1;
}

/* Framed parts. The functions from here on that return an int do so as aof_replay(). */

static int stop_at_block(struct aof *aof)
{
	bool is_dump = aof->header.kind == FILE_DUMP;

	if (frame_follows(bytes_from(aof, aof->at), aof->header.file_id, aof->blocks))
		return stop_for(aof, AOF_DAMAGED, aof->at, "the file is damaged: this block fails its check");
	if (is_dump)
		return stop_for(aof, AOF_BAD_DUMP_TAIL, aof->at,
				"the dump is cut off or damaged: it has no end mark");
	if (aof->at < aof->len)
		return stop_for(aof, AOF_BAD_TAIL, aof->at, "the journal's end is cut off or damaged");
	return stop_for(aof, AOF_NO_END_MARK, aof->at,
			"the journal has no end mark: it is running, was killed, or is cut off");
}

static int leave_frames(struct aof *aof)
{
	bool is_dump = aof->header.kind == FILE_DUMP;
	struct resp_str rest = bytes_from(aof, aof->at);
	struct file_header next;

	aof->header.kind = FILE_PLAIN;
	if (!rest.len || (is_dump && header_parse(rest, &next)))
		return 1;
	if (is_dump && *rest.ptr == RESP_ARRAY)
		return stop_for(aof, AOF_BAD_DUMP_TAIL, aof->at,
				"records without checksums follow the dump's end mark");
	return stop_for(aof, AOF_BAD_TAIL, aof->at, "stray bytes follow the end mark");
}

static int enter_block(struct aof *aof)
{
	struct frame frame;

	if (!frame_verify(bytes_from(aof, aof->at), aof->header.file_id, &frame) ||
	    frame.number != aof->blocks)
		return stop_at_block(aof);
	aof->blocks++;
	aof->at += FRAME_BYTES;
	aof->checked = aof->at + frame.len;
	return frame.len ? 1 : leave_frames(aof);
}

static int replay_framed(struct aof *aof, struct replay *replay)
{
	ssize_t len;

	if (aof->at == aof->checked)
		return enter_block(aof);
	len = resp_read_command(&aof->reader, aof->data + aof->at, aof->checked - aof->at);
	if (len <= 0)
		return refuse(aof, aof->at, "this block is sound, but kcache did not write it");
	replay->disposable = *aof->reader.argv[0].ptr == 's';
	return run_record(aof, replay, len);
}

/* The record of @len bytes that was read is one of kcache's PINGs. */
static int enter_frames(struct aof *aof, size_t len)
{
	unsigned int version = header_version(aof->reader.argv[1]);
	struct file_header header = { .kind = FILE_PLAIN };

	if (version > FORMAT_VERSION)
		return refuse(aof, aof->at, "the file is damaged, or is of format %u and needs a later kcache than this one, which knows %d",
			      version, FORMAT_VERSION);
	if (version != 1 && !header_parse(bytes_from(aof, aof->at), &header))
		return stop_for(aof, AOF_DAMAGED, aof->at, "the file is damaged: it has no sound header");
	aof->header = header;
	aof->blocks = 0;
	aof->at += len;
	aof->checked = aof->at;
	return 1;
}

/* Plain parts */

/* As resp_read_command(), but an annotation such as "#TS:..." is a record without arguments. */
static ssize_t read_record(struct aof *aof, size_t at)
{
	const char *start = aof->data + at, *newline;
	ssize_t len;

	if (at < aof->end && *start == '#') {
		aof->reader.argc = 0;
		newline = memchr(start, '\n', aof->end - at);
		return newline ? newline + 1 - start : 0;
	}
	len = resp_read_command(&aof->reader, start, aof->end - at);
	if (!len)
		resp_reader_reset(&aof->reader);
	return len;
}

/*
 * A length that damage has made too large also runs past the end of the file. But
 * whole records then lead up to that end, which a cut leaves only by chance.
 */
static bool ends_in_records(struct aof *aof, size_t at)
{
	static const char boundary[] = "\r\n*";
	const char *found;

	for (int tries = 0; tries < SEARCHES_MAX; tries++) {
		ssize_t len;

		found = memmem(aof->data + at, aof->end - at, boundary, strlen(boundary));
		if (!found)
			break;
		for (at = found + 2 - aof->data; (len = read_record(aof, at)) > 0;)
			at += len;
		if (at == aof->end)
			return true;
	}
	return false;
}

/* Whether a whole record starts anywhere after @at. When in doubt, one does. */
static bool record_follows(struct aof *aof, size_t at)
{
	static const char first_argument[] = "\r\n$";
	const char *from = aof->data + at + 1, *end = aof->data + aof->end, *found = from;
	int tries = 0;

	for (; (found = memmem(found, end - found, first_argument, strlen(first_argument))); found++) {
		const char *start = found;

		while (start > from && isdigit((unsigned char)start[-1]))
			start--;
		if (start == from || start == found || start[-1] != RESP_ARRAY)
			continue;
		if (++tries == SEARCHES_MAX || read_record(aof, start - 1 - aof->data) > 0)
			return true;
	}
	return false;
}

static const char *other_format(struct resp_str bytes)
{
	for (size_t i = 0; i < ARRAY_SIZE(other_formats); i++)
		if (starts_with(bytes, other_formats[i].start))
			return other_formats[i].what;
	return NULL;
}

static int stop_at_damage(struct aof *aof, size_t at)
{
	size_t fault = at + aof->reader.error_at;
	const char *error = aof->reader.error;
	bool is_line_feed = fault < aof->end && aof->data[fault] == '\n';
	const char *format = other_format(bytes_from(aof, at));
	enum aof_flaw flaw;

	if (!at && format)
		return refuse(aof, at, "%s", format);
	if (!at && is_line_feed)
		return refuse(aof, fault, "a line ends in LF, not CRLF; the file is binary, and may have been converted as text");
	if (!fault)
		return refuse(aof, fault, "this is not an append-only file: %s", error);
	flaw = record_follows(aof, at) ? AOF_DAMAGED : AOF_BAD_TAIL;
	/* Either cat has joined it to the file, or it is what a disk block held before. */
	if (format)
		return stop_for(aof, MAX(flaw, AOF_BAD_DUMP_TAIL), at, "%s", format);
	return stop_for(aof, flaw, fault, "the file is damaged: %s", error);
}

/* The record at @at, which gave @result, is not whole. */
static int stop_at_record(struct aof *aof, size_t at, ssize_t result)
{
	if (result < 0)
		return stop_at_damage(aof, at);
	if (ends_in_records(aof, at))
		return stop_for(aof, AOF_DAMAGED, at,
				"the file is damaged: a length in this record runs over the records after it");
	return stop_for(aof, AOF_BAD_TAIL, aof->at, "the last record is cut off");
}

static bool record_is(const struct aof *aof, size_t argc, const char *word)
{
	return aof->reader.argc == argc && resp_is(aof->reader.argv[0], word);
}

/* As in Redis, a transaction that was cut off is dropped whole. */
static int check_transaction(struct aof *aof)
{
	size_t at = aof->at;

	do {
		ssize_t len = read_record(aof, at);

		if (len <= 0)
			return stop_at_record(aof, at, len);
		at += len;
	} while (!record_is(aof, 1, "EXEC"));
	aof->checked = at;
	return 1;
}

static int replay_plain(struct aof *aof, struct replay *replay)
{
	ssize_t len;

	if (aof->at == aof->len)
		return 0;
	len = read_record(aof, aof->at);
	if (len <= 0)
		return stop_at_record(aof, aof->at, len);
	if (!aof->reader.argc) {
		aof->at += len;
		return 1;
	}
	if (aof->at >= aof->checked && record_is(aof, 1, "MULTI"))
		return check_transaction(aof);
	if (record_is(aof, 2, "PING") && starts_with(aof->reader.argv[1], FRAME_TAG))
		return enter_frames(aof, len);
	replay->disposable = false;
	return run_record(aof, replay, len);
}

int aof_replay(struct aof *aof, struct replay *replay, size_t bytes)
{
	for (size_t start = aof->at; aof->at - start < bytes;) {
		int more = aof->header.kind == FILE_PLAIN ? replay_plain(aof, replay) :
							    replay_framed(aof, replay);

		if (more <= 0)
			return more;
	}
	return 1;
}

void aof_open(struct aof *aof, const char *data, size_t len)
{
	*aof = (struct aof){ .data = data, .len = len, .end = len };
	resp_reader_init(&aof->reader, (struct resp_limits){
		.bulk = KCACHE_VALUE_MAX, .elements = INT32_MAX, .message = SIZE_MAX });
	/* After a power cut, some file systems show an append that they lost as zeroes. */
	while (aof->end && *data == RESP_ARRAY && !data[aof->end - 1])
		aof->end--;
}

void aof_close(struct aof *aof)
{
	resp_reader_reset(&aof->reader);
}
