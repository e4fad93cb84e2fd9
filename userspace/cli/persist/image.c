// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cmdline/explain.h"
#include "util/clock.h"
#include "util/deadline.h"
#include "util/escape.h"
#include "util/fail.h"
#include "image.h"
#include "manifest.h"
#include "util/progress.h"

#define STEP_BYTES	(1U << 20)
#define BATCH_KEYS	256

/* Memory that mremap() grows, so that it is freed as a mapped file is. */
static int read_stream(int fd, struct resp_str *bytes)
{
	size_t room = STEP_BYTES, len = 0;
	char *data = mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ssize_t got = 1;

	while (data != MAP_FAILED && got > 0) {
		*bytes = (struct resp_str){ data, room };
		if (len == room) {
			room *= 2;
			data = mremap(data, len, room, MREMAP_MAYMOVE);
		} else {
			got = read(fd, data + len, room - len);
			len += got > 0 ? got : 0;
		}
	}
	if (got)
		return -1;
	bytes->len = len;
	return len ? -(mremap(data, room, len, 0) == MAP_FAILED) : munmap(data, room);
}

static int map_file(int fd, struct resp_str *bytes)
{
	struct stat file;
	void *data;

	if (fstat(fd, &file))
		return -1;
	if (!S_ISREG(file.st_mode) || !file.st_size)
		return read_stream(fd, bytes);
	data = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (data == MAP_FAILED)
		return -1;
	/* With this advice the kernel reads a disk 2 MiB at a time, and maps huge pages where it can. */
	if (file.st_size > STEP_BYTES) {
		madvise(data, file.st_size, MADV_SEQUENTIAL);
		madvise(data, file.st_size, MADV_HUGEPAGE);
	}
	*bytes = (struct resp_str){ data, file.st_size };
	return 0;
}

/* The bytes last as long as @image, whose values point into them. */
static int read_part(struct image *image, int fd, const char *path, struct resp_str *bytes)
{
	int err = ENOMEM;

	*bytes = (struct resp_str){ "", 0 };
	if (resp_buf_reserve(&image->parts, sizeof(*bytes)))
		err = map_file(fd, bytes) ? errno : 0;
	if (bytes->len)
		resp_put_raw(&image->parts, bytes, sizeof(*bytes));
	return err ? fail("cannot read %s: %s", quoted(path), strerror(err)) : EXIT_DONE;
}

static int judge_flaw(const struct aof *aof, const char *path, enum aof_flaw tolerated)
{
	if (!aof->end)
		return fail("%s, offset %zu: %s, and no whole record comes before it", quoted(path),
			    aof->at, aof->error);
	if (aof->flaw > tolerated)
		return fail("%s, offset %zu: %s; --salvage restores what comes before, which may lack keys or revive deleted ones",
			    quoted(path), aof->at, aof->error);
	if (aof->end == aof->len)
		complain("%s, offset %zu: %s", quoted(path), aof->at, aof->error);
	else
		complain("%s, offset %zu: %s; dropping the last %zu bytes", quoted(path), aof->at,
			 aof->error, aof->len - aof->end);
	return EXIT_DONE;
}

static int replay_part(struct image *image, struct resp_str bytes, const char *path,
		       enum aof_flaw tolerated)
{
	struct aof aof;
	int more;

	image->replay.db = 0;
	aof_open(&aof, bytes.ptr, bytes.len);
	while ((more = aof_replay(&aof, &image->replay, STEP_BYTES)) > 0)
		progress_show("reading", aof.at, aof.len);
	progress_end();
	aof_close(&aof);
	if (more < 0)
		return fail("%s, offset %zu: %s", quoted(path), aof.at, aof.error);
	image->flaw = aof.flaw;
	return aof.flaw ? judge_flaw(&aof, path, tolerated) : EXIT_DONE;
}

static int replay_file(struct image *image, int fd, enum aof_flaw tolerated)
{
	struct resp_str bytes;

	if (read_part(image, fd, image->path, &bytes))
		return EXIT_ERROR;
	if (!bytes.len && tolerated < AOF_BAD_DUMP_TAIL)
		return fail("%s is empty: it was cut off, unless kcache 1.1 dumped a cache without keys",
			    quoted(image->path));
	return replay_part(image, bytes, image->path, tolerated);
}

static int replay_named_part(struct image *image, int folder_fd, const char *name,
			     enum aof_flaw tolerated)
{
	int fd = openat(folder_fd, name, O_RDONLY | O_CLOEXEC), status;
	struct resp_str bytes;

	if (fd < 0)
		return fail("cannot read %s, which the manifest in %s lists: %s", quoted(name),
			    quoted(image->path), strerror(errno));
	status = read_part(image, fd, name, &bytes);
	close(fd);
	if (status || is_empty_rdb(bytes))
		return status;
	return replay_part(image, bytes, name, tolerated);
}

static int replay_folder(struct image *image, int fd, enum aof_flaw tolerated)
{
	struct resp_buf names = {};
	int status = manifest_read(fd, image->path, &names);

	for (size_t at = 0; !status && at < names.len && image->flaw <= AOF_NO_END_MARK;) {
		const char *name = names.data + at;

		at += strlen(name) + 1;
		/* The end of any part but the last is the middle of the whole. */
		status = replay_named_part(image, fd, name, at == names.len || tolerated == AOF_DAMAGED ?
							    tolerated : AOF_NO_END_MARK);
	}
	resp_buf_free(&names);
	return status;
}

static sigjmp_buf unreadable_page;

static void give_up_reading(int signal_number __attribute__((unused)))
{
	siglongjmp(unreadable_page, 1);
}

/* Where read() would fail, a mapped file raises SIGBUS. */
static int replay_file_or_folder(struct image *image, int fd, enum aof_flaw tolerated)
{
	struct stat file;
	int status;

	if (sigsetjmp(unreadable_page, true)) {
		signal(SIGBUS, SIG_DFL);
		return progress_fail("cannot read %s: its file system has failed, or it was shortened meanwhile",
				     quoted(image->path));
	}
	signal(SIGBUS, give_up_reading);
	if (!fstat(fd, &file) && S_ISDIR(file.st_mode))
		status = replay_folder(image, fd, tolerated);
	else
		status = replay_file(image, fd, tolerated);
	signal(SIGBUS, SIG_DFL);
	return status;
}

static bool outlives(const struct replayed_value *value, int64_t unix_ms)
{
	return value->deadline == KCACHE_NO_TTL || value->deadline > unix_ms;
}

struct cursor {
	unsigned int db;
	size_t next;
	struct resp_str key;
};

static inline const struct replayed_value *next_live(const struct image *image, struct cursor *cursor)
{
	for (; cursor->db < KCACHE_DATABASES; cursor->db++, cursor->next = 0) {
		const struct keymap *db = &image->replay.dbs[cursor->db];

		while (cursor->next < db->count) {
			const struct replayed_value *value = keymap_value(db, cursor->next++);

			if (value->bytes && outlives(value, image->read_at)) {
				cursor->key = keymap_key(db, cursor->next - 1);
				return value;
			}
		}
	}
	return NULL;
}

int image_read(struct image *image, struct kcache *cache, int fd, const char *path,
	       enum aof_flaw tolerated)
{
	int err;

	*image = (struct image){ .cache = cache, .path = path };
	replay_init(&image->replay, KCACHE_VALUE_MAX);
	if (replay_file_or_folder(image, fd, tolerated))
		return EXIT_ERROR;
	image->read_at = clock_ms(CLOCK_REALTIME);
	for (struct cursor cursor = {}; next_live(image, &cursor); image->keys++)
		if (cursor.key.len > KCACHE_KEY_MAX)
			return fail("%s: cannot restore %s: %s", quoted(path),
				    quoted_bytes(cursor.key.ptr, cursor.key.len),
				    explain(-ENAMETOOLONG));
	err = kcache_stat(cache, "evicted_keys", &image->evictions);
	return err ? fail("%s", explain(err)) : EXIT_DONE;
}

int image_keep_if_damaged(const struct image *image, const struct target *target)
{
	char kept[PATH_MAX];

	if (image->flaw < AOF_BAD_TAIL)
		return EXIT_DONE;
	if (target_keep(target, "damaged", kept))
		return EXIT_ERROR;
	complain("the damaged file is kept as %s", quoted(kept));
	return EXIT_DONE;
}

void image_free(struct image *image)
{
	const struct resp_str *parts = (const void *)image->parts.data;

	replay_free(&image->replay);
	for (size_t i = 0; i < image->parts.len / sizeof(*parts); i++)
		munmap((void *)parts[i].ptr, parts[i].len);
	resp_buf_free(&image->parts);
}

struct batch {
	struct cursor cursor;
	const struct replayed_value *values[BATCH_KEYS];
	struct kcache_op ops[BATCH_KEYS];
};

/* Set or look up the next keys. Returns how many, or an error. */
static int run_batch(const struct image *image, struct batch *batch, enum kcache_opcode opcode)
{
	struct cursor *cursor = &batch->cursor;
	const struct replayed_value *value;
	size_t bytes = 0;
	int count = 0;

	while (count < BATCH_KEYS && bytes < STEP_BYTES && (value = next_live(image, cursor))) {
		struct kcache_op *op = &batch->ops[count];

		batch->values[count++] = value;
		if (opcode == KCACHE_OP_SET) {
			prep_set_until(cursor->db, op, cursor->key,
				       (struct resp_str){ value->bytes, value->len }, value->deadline);
			if (value->disposable)
				op->flags |= KCACHE_F_DISPOSABLE;
			bytes += value->len;
		} else {
			kcache_prep_db(cursor->db, op, opcode, cursor->key.ptr, cursor->key.len);
			op->flags = KCACHE_F_PEEK;
		}
	}
	return kcache_submit(image->cache, batch->ops, count) ?: count;
}

int image_store(struct image *image)
{
	uint64_t tried = 0, stored = 0;
	struct batch batch = {};
	int err = 0;

	while (!err && tried < image->keys) {
		int count = run_batch(image, &batch, KCACHE_OP_SET);

		if (count < 0)
			err = count;
		for (int i = 0; i < count; i++, tried++) {
			int result = batch.ops[i].reply.result;

			if (result >= 0)
				stored++;
			else if (batch.values[i]->disposable && (result == -ENOSPC || result == -EFBIG))
				image->overflowed = true;
			else
				err = result;
		}
		progress_show("restoring", tried, image->keys);
	}
	progress_end();
	if (err)
		return fail("restored only %" PRIu64 " of the %" PRIu64 " keys in %s: %s", stored,
			    image->keys, quoted(image->path), explain(err));
	return EXIT_DONE;
}

int image_count_missing(const struct image *image, struct missing *missing)
{
	struct batch batch = {};
	int count;

	*missing = (struct missing){};
	while ((count = run_batch(image, &batch, KCACHE_OP_STAT)) > 0) {
		int64_t now = clock_ms(CLOCK_REALTIME);

		for (int i = 0; i < count; i++) {
			if (batch.ops[i].reply.result >= 0 || !outlives(batch.values[i], now))
				continue;
			if (batch.values[i]->disposable)
				missing->disposable++;
			else
				missing->kept++;
		}
	}
	return count ? fail("%s", explain(count)) : EXIT_DONE;
}

int image_count_evicted(const struct image *image, struct missing *evicted)
{
	uint64_t evictions;
	int err = kcache_stat(image->cache, "evicted_keys", &evictions);

	*evicted = (struct missing){};
	if (err)
		return fail("%s", explain(err));
	if (evictions == image->evictions && !image->overflowed)
		return EXIT_DONE;
	return image_count_missing(image, evicted);
}
