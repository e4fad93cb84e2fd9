// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cmdline/explain.h"
#include "export.h"
#include "util/progress.h"

#define BATCH_KEYS	256
#define VALUES_BYTES	(256U << 10)
#define STEP_KEYS	512
#define PAGE_BYTES	(64 << 10)

struct exporter {
	struct kcache *cache;
	struct kcache_info info;
	struct lineup lineup;
	export_fn *visit;
	void *arg;
	struct resp_buf values;
	size_t guessed_len;	/* of a value not yet seen: somewhat over the mean of the last ones */
	size_t op_count;
	struct kcache_op ops[BATCH_KEYS];
	void *notes[BATCH_KEYS];
	char page[PAGE_BYTES];
};

static int submit_in_places(struct exporter *exporter, struct kcache_op *ops, size_t count)
{
	uint8_t dbs[BATCH_KEYS];
	int err;

	for (size_t i = 0; i < count; i++) {
		dbs[i] = ops[i].db;
		ops[i].db = exporter->lineup.place[dbs[i]];
	}
	err = kcache_submit(exporter->cache, ops, count);
	for (size_t i = 0; i < count; i++)
		ops[i].db = dbs[i];
	return err;
}

/* Reads that a swap has crossed may have gone to the wrong database, and are made again. */
static int submit(struct exporter *exporter, struct kcache_op *ops, size_t count)
{
	int result;

	do {
		result = submit_in_places(exporter, ops, count) ?: lineup_look(&exporter->lineup);
	} while (result > 0);
	return result;
}

/* A value may still be growing, and the next may be longer. */
static size_t with_margin(size_t len)
{
	return len + len / 8;
}

/*
 * Read as many of the @count values as should share the buffer, packed so that small ones touch
 * few pages. An operation's buf_len is 0 until its length is known. Returns how many, or an error.
 */
static ssize_t read_values(struct exporter *exporter, struct kcache_op *ops, size_t count)
{
	size_t room = MAX(ops->buf_len, VALUES_BYTES), used = 0, found = 0, taken;
	char *values = resp_buf_reserve(&exporter->values, room);
	int err;

	if (!values)
		return -ENOMEM;
	for (taken = 0; taken < count; taken++) {
		used += ops[taken].buf_len ? ops[taken].buf_len : exporter->guessed_len;
		if (taken && used > room)
			break;
		kcache_op_buf(&ops[taken], values, room);
	}
	err = submit(exporter, ops, taken);
	if (err)
		return err;
	for (size_t i = 0; i < taken; i++)
		found += MAX(ops[i].reply.size, 0);
	exporter->guessed_len = with_margin(found / taken);
	return (ssize_t)taken;
}

/* Visit the waiting keys, except those whose buffers were too short, which wait on. */
static int run_pass(struct exporter *exporter)
{
	size_t count = exporter->op_count;
	ssize_t unseen = 0;

	exporter->op_count = 0;
	for (size_t i = 0; i < count; i++, unseen--) {
		struct kcache_op *op = &exporter->ops[i];
		int result, status;

		if (!unseen)
			unseen = read_values(exporter, op, count - i);
		result = unseen < 0 ? unseen : op->reply.result;
		if (result == -ENOBUFS) {
			op->buf_len = with_margin(op->reply.size);
			exporter->notes[exporter->op_count] = exporter->notes[i];
			exporter->ops[exporter->op_count++] = *op;
			continue;
		}
		if (result < 0 && result != -ENOENT)
			return progress_fail("%s", explain(result));
		op->buf += op->flags & KCACHE_F_MARKS ? op->reply.offset : op->reply.number;
		status = exporter->visit(op, exporter->notes[i], exporter->arg);
		if (status)
			return status;
	}
	return EXIT_DONE;
}

void export_begin(struct exporter *exporter, export_fn *visit, void *arg)
{
	exporter->visit = visit;
	exporter->arg = arg;
	exporter->op_count = 0;
}

int export_finish(struct exporter *exporter)
{
	int status = EXIT_DONE;

	while (!status && exporter->op_count)
		status = run_pass(exporter);
	if (exporter->values.room > 16 * VALUES_BYTES)
		resp_buf_free(&exporter->values);
	return status;
}

inline int export_add(struct exporter *exporter, unsigned int db, struct resp_str key, void *note)
{
	struct kcache_op *op = &exporter->ops[exporter->op_count];

	kcache_prep_db(db, op, KCACHE_OP_GET, key.ptr, key.len);
	/* An upgrade dumps the caches of the module before it, which may know no marks. */
	op->flags = KCACHE_F_PEEK | KCACHE_F_ABSTIME | KCACHE_F_PACKED |
		    (exporter->info.op_flags & KCACHE_F_MARKS);
	exporter->notes[exporter->op_count++] = note;
	return exporter->op_count == BATCH_KEYS ? export_finish(exporter) : EXIT_DONE;
}

struct step {
	struct exporter *exporter;
	struct walk *walk;
	struct output *output;
};

static int add_scanned(const void *key, size_t key_len, void *arg)
{
	const struct step *step = arg;

	return export_add(step->exporter, step->walk->db, (struct resp_str){ key, key_len }, NULL);
}

static int put_scanned(const struct kcache_op *op, void *note __attribute__((unused)), void *arg)
{
	const struct step *step = arg;

	if (op->reply.result < 0)
		return EXIT_DONE;
	step->walk->keys++;
	return output_put_key(step->output, op, false, NO_LIMIT);
}

int export_step(struct exporter *exporter, struct walk *walk, struct output *output)
{
	struct step step = { exporter, walk, output };
	struct kcache_op scan;
	int len;

	if (!walk->cursor)
		walk->db = __builtin_ctz(walk->databases);
	kcache_prep_db(walk->db, &scan, KCACHE_OP_SCAN, NULL, 0);
	kcache_op_buf(&scan, exporter->page, sizeof(exporter->page));
	scan.scan.cursor = walk->cursor;
	scan.scan.count = STEP_KEYS;
	len = submit(exporter, &scan, 1) ?: scan.reply.result;
	if (len < 0)
		return progress_fail("%s", explain(len));
	export_begin(exporter, put_scanned, &step);
	if (kcache_scan_page(exporter->page, len, add_scanned, &step) || export_finish(exporter))
		return EXIT_ERROR;
	walk->cursor = scan.reply.cursor;
	if (!walk->cursor)
		walk->databases &= ~(1U << walk->db);
	return EXIT_DONE;
}

void walk_swap(struct walk *walk, unsigned int a, unsigned int b)
{
	walk->databases = swap_bits(walk->databases, a, b);
	walk->db = __builtin_ctz(swap_bits(1U << walk->db, a, b));
}

struct exporter *exporter_new(struct kcache *cache)
{
	struct exporter *exporter = calloc(1, sizeof(*exporter));
	int err = -ENOMEM;

	if (exporter)
		err = kcache_info(cache, &exporter->info) ?: lineup_init(&exporter->lineup, cache);
	if (err) {
		complain("%s", explain(err));
		free(exporter);
		return NULL;
	}
	exporter->cache = cache;
	return exporter;
}

uint64_t exporter_run_id(const struct exporter *exporter)
{
	return exporter->info.run_id;
}

struct lineup *exporter_lineup(struct exporter *exporter)
{
	return &exporter->lineup;
}

void exporter_free(struct exporter *exporter)
{
	if (!exporter)
		return;
	resp_buf_free(&exporter->values);
	free(exporter);
}
