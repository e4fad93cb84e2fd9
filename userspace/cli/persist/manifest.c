// SPDX-License-Identifier: MIT
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/input.h"
#include "manifest.h"
#include "util/escape.h"
#include "util/fail.h"

#define MANIFEST_BYTES_MAX (1 << 20)

bool is_manifest_name(const char *path)
{
	return !fnmatch("*.manifest", basename(path), FNM_PERIOD);
}

static int is_manifest(const struct dirent *entry)
{
	return is_manifest_name(entry->d_name);
}

/* Redis writes the next manifest as temp-NAME, and then renames it to NAME. */
static bool is_draft(int folder_fd, const char *name)
{
	return !fnmatch("temp-*", name, 0) && !faccessat(folder_fd, name + strlen("temp-"), F_OK, 0);
}

static int read_text(int folder_fd, const char *path, const char *name, struct resp_buf *text)
{
	int fd = openat(folder_fd, name, O_RDONLY | O_CLOEXEC);
	int err = fd < 0 ? -errno : read_all(fd, text, MANIFEST_BYTES_MAX);

	if (fd >= 0)
		close(fd);
	resp_put_literal(text, "\n");
	if (!err && text->failed)
		err = -ENOMEM;
	return err ? fail("cannot read %s in %s: %s", quoted(name), quoted(path), strerror(-err)) :
		     EXIT_DONE;
}

static int find_and_read(int folder_fd, const char *path, struct resp_buf *text)
{
	struct dirent **found;
	int total = scandirat(folder_fd, ".", &found, is_manifest, alphasort), count = 0, status;

	if (total < 0)
		return fail("cannot read %s: %s", quoted(path), strerror(errno));
	for (int i = 0; i < total; i++) {
		if (is_draft(folder_fd, found[i]->d_name))
			free(found[i]);
		else
			found[count++] = found[i];
	}
	if (count == 1)
		status = read_text(folder_fd, path, found[0]->d_name, text);
	else if (count)
		status = fail("%s holds several manifests, such as %s and %s; give the path of one",
			      quoted(path), quoted(found[0]->d_name), quoted(found[1]->d_name));
	else
		status = fail("%s is a folder without a manifest; Redis keeps its append-only file in one named appendonlydir",
			      quoted(path));
	while (count)
		free(found[--count]);
	free(found);
	return status;
}

/* A line is pairs of words, as in "file NAME seq 1 type b". Returns NULL or what is wrong. */
static const char *take_line(const struct resp_reader *line, struct resp_buf *base,
			     struct resp_buf *increments)
{
	struct resp_str name = { "", 0 }, type = { "", 0 };
	struct resp_buf *names;

	for (size_t i = 0; i + 1 < line->argc; i += 2) {
		if (resp_is(line->argv[i], "file") && name.len)
			return "a line names two files; end lines with LF or CRLF";
		if (resp_is(line->argv[i], "file"))
			name = line->argv[i + 1];
		else if (resp_is(line->argv[i], "type"))
			type = line->argv[i + 1];
	}
	if (line->argc % 2 || !name.len)
		return "expected the words file NAME seq NUMBER type LETTER";
	if (memchr(name.ptr, '/', name.len) || memchr(name.ptr, '\0', name.len))
		return "a part must lie in the folder itself";
	/* History: a rewrite has replaced it. */
	if (resp_is(type, "h"))
		return NULL;
	if (!resp_is(type, "b") && !resp_is(type, "i"))
		return "a part's type is b, i or h";
	names = resp_is(type, "b") ? base : increments;
	if (names == base && base->len)
		return "there is a second base file";
	resp_put_raw(names, name.ptr, name.len);
	resp_put_raw(names, "", 1);
	return NULL;
}

static int parse_manifest(struct resp_buf *text, const char *path, struct resp_buf *names)
{
	struct resp_buf increments = {};
	const char *error = NULL;
	struct resp_reader line;
	size_t number = 0;

	resp_reader_init(&line, RESP_LIMITS_DEFAULT);
	for (char *at = text->data, *next; !error && at < text->data + text->len; at = next) {
		next = (char *)rawmemchr(at, '\n') + 1;
		number++;
		if (*at == '#')
			continue;
		/* Names are quoted as the words of an inline command are. */
		if (resp_read_request(&line, at, next - at) <= 0)
			error = line.error ?: "this is no manifest";
		else if (line.argc)
			error = take_line(&line, names, &increments);
	}
	resp_reader_reset(&line);
	resp_put_raw(names, increments.data, increments.len);
	names->failed |= increments.failed;
	resp_buf_free(&increments);
	if (error)
		return fail("the manifest in %s, line %zu: %s", quoted(path), number, error);
	if (names->failed)
		return fail("out of memory");
	return names->len ? EXIT_DONE : fail("the manifest in %s lists no file", quoted(path));
}

int manifest_read(int folder_fd, const char *path, struct resp_buf *names)
{
	struct resp_buf text = {};
	struct stat file;
	int status;

	if (!stat(path, &file) && S_ISREG(file.st_mode))
		status = read_text(folder_fd, path, basename(path), &text);
	else
		status = find_and_read(folder_fd, path, &text);
	status = status ?: parse_manifest(&text, path, names);
	resp_buf_free(&text);
	return status;
}

/* Of RDB, only as much as it takes to walk past the fields that come before any key. */
#define RDB_MAGIC_BYTES		9
#define RDB_CHECKSUM_BYTES	8
enum { RDB_FUNCTION = 0xf5, RDB_AUX = 0xfa, RDB_EOF = 0xff };
enum { RDB_LEN_14 = 0x40, RDB_LEN_32 = 0x80, RDB_INT_8 = 0xc0, RDB_LZF = 0xc3 };

/* Take @count bytes as a big-endian number. Past the end of @bytes, nothing is left of it. */
static uint32_t take_bytes(struct resp_str *bytes, size_t count)
{
	uint32_t number = 0;

	for (; count && bytes->len; count--, bytes->len--)
		number = number << 8 | (uint8_t)*bytes->ptr++;
	return number;
}

static uint32_t take_length(struct resp_str *bytes, uint8_t first)
{
	if (first < RDB_LEN_14)
		return first;
	if (first < RDB_LEN_32)
		return (first - RDB_LEN_14) << 8 | take_bytes(bytes, 1);
	return first == RDB_LEN_32 ? take_bytes(bytes, 4) : UINT32_MAX;
}

static void skip_string(struct resp_str *bytes)
{
	uint8_t first = take_bytes(bytes, 1);
	uint32_t len;

	if (first == RDB_LZF) {
		len = take_length(bytes, take_bytes(bytes, 1));
		take_length(bytes, take_bytes(bytes, 1));
	} else if (first >= RDB_INT_8 && first < RDB_LZF) {
		len = 1U << (first - RDB_INT_8);
	} else {
		len = take_length(bytes, first);
	}
	take_bytes(bytes, len);
}

bool is_empty_rdb(struct resp_str bytes)
{
	uint8_t opcode;

	if (bytes.len < RDB_MAGIC_BYTES || (memcmp(bytes.ptr, "REDIS", 5) && memcmp(bytes.ptr, "VALKEY", 6)))
		return false;
	take_bytes(&bytes, RDB_MAGIC_BYTES);
	while ((opcode = take_bytes(&bytes, 1)) == RDB_AUX || opcode == RDB_FUNCTION) {
		skip_string(&bytes);
		if (opcode == RDB_AUX)
			skip_string(&bytes);
	}
	return opcode == RDB_EOF && bytes.len == RDB_CHECKSUM_BYTES;
}
