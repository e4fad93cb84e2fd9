// SPDX-License-Identifier: MIT
/*
 * The feed names a key but not its value. So changed keys are gathered for a moment,
 * and then written as they are by then: a hot key costs one record for many writes.
 *
 * A rewrite walks the cache in steps between those writes, which go to both files
 * until the new one has its name.
 *
 * The feed reports a swap of databases as lost events. Both files then get a SWAPDB, and
 * the waiting keys and the walk move along, so neither file mixes the two databases up.
 *
 * The files' sizes are bounded before each record, in units of what a dump would take.
 * A rewrite starts when a change would take the file past 2. The new file takes 1, and
 * each of the two a sixth for changes: 3.33 in all. Changes that do not fit wait for
 * the rewrite's end, which leaves all time to the walk, so no writer can outrun it.
 */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "changes.h"
#include "cmdline/explain.h"
#include "util/clock.h"
#include "util/escape.h"
#include "util/fail.h"
#include "util/limit.h"
#include "util/notify.h"
#include "util/progress.h"
#include "recorder.h"
#include "syncer.h"

#define GATHER_MS	100
#define GATHER_KEYS	16384
/* While events flow, nap between reads rather than have each writer wake this process. */
#define NAP_MS		2
/* Beyond this many names, a rewrite takes their place. */
#define HELD_KEYS_MAX	(1U << 21)
#define REWRITE_MIN	(64 << 10)
#define REWRITE_AT	2
#define CHANGES_SHARE	6
#define CHANGES_MIN	(256 << 10)
#define RING_BYTES	(4U << 20)
/* Leave most of a small cache's allowance for rings to other subscribers. */
#define RING_SHARE	32
#define NEVER		INT64_MAX

struct recorder {
	struct kcache *cache;
	const struct target *target;
	int64_t fsync_ms;
	struct exporter *exporter;
	struct lineup *lineup;		/* the exporter's */
	struct syncer syncer;
	size_t ring_size, unread_budget;
	int signal_fd;
	bool stopping;

	struct changes changes;
	int64_t write_due;
	bool full;			/* at the last write, a file had reached its limit */

	struct output file;		/* without a descriptor until the first rewrite is over */
	uint64_t synced_size;
	int64_t sync_due;
	bool syncing;

	/* The last walk's bytes, and the cache's used_memory_dataset at its start or end, if more. */
	uint64_t dump_size, dataset_size;

	uint64_t base_size;		/* of @file, without the changes since this rewrite began */
	struct changes overdue;		/* from before the walk, so only the old file needs them */
	struct output new_file;
	struct walk walk;
	uint64_t walk_total, walked_size, dataset_at_start;
	bool rewriting;			/* until the old file's blocks are free */
	bool committed;			/* @new_file has its name, or is about to */
	bool incomplete;		/* changes were missed, and no rewrite has begun since */
	bool catching_up;		/* this rewrite makes up for that */
};

static int cannot_write(const struct recorder *recorder, int err)
{
	return fail("cannot write %s: %s", quoted(recorder->target->path), strerror(-err));
}

static void write_soon(struct recorder *recorder)
{
	if (recorder->write_due == NEVER)
		recorder->write_due = monotonic_ms() + GATHER_MS;
}

static void put_swap(struct recorder *recorder, unsigned int a, unsigned int b)
{
	output_put_swapdb(&recorder->file, a, b);
	output_put_swapdb(&recorder->new_file, a, b);
	SWAP(recorder->changes.dbs[a], recorder->changes.dbs[b]);
	SWAP(recorder->overdue.dbs[a], recorder->overdue.dbs[b]);
	walk_swap(&recorder->walk, a, b);
	lineup_swap(recorder->lineup, a, b);
	write_soon(recorder);
}

/* The events after this one go by the cache's numbers of now, so the files must too. */
static int note_overflow(struct recorder *recorder)
{
	int result = lineup_look(recorder->lineup);

	recorder->incomplete = true;
	for (unsigned int db = 0; db < KCACHE_DATABASES; db++)
		while (recorder->lineup->place[db] != db)
			put_swap(recorder, db, recorder->lineup->place[db]);
	return MIN(result, 0);
}

/* The keys stay noted: one that was set again must follow the FLUSHDB. */
static int note_flush(struct recorder *recorder, unsigned int db)
{
	int result = lineup_look(recorder->lineup);

	if (recorder->lineup->is_blind)
		recorder->lineup->flushed |= 1U << db;
	return MIN(result, 0);
}

static int note_event(const struct kcache_event *event, void *arg)
{
	struct recorder *recorder = arg;

	recorder->unread_budget -= MIN(event->size, recorder->unread_budget);
	if (event->cause == KCACHE_CAUSE_OVERFLOW)
		return note_overflow(recorder);
	if (event->cause == KCACHE_CAUSE_FLUSH)
		return note_flush(recorder, event->db);
	if (recorder->changes.held == HELD_KEYS_MAX) {
		changes_clear(&recorder->changes);
		recorder->incomplete = true;
	}
	return changes_note(&recorder->changes, event);
}

/* Read all that was in the ring, but do not chase writers for ever. */
static int read_feed(struct recorder *recorder)
{
	int err = 0;

	recorder->unread_budget = recorder->ring_size;
	while (!err && recorder->unread_budget)
		err = kcache_read_events(recorder->cache, note_event, recorder);
	if (recorder->changes.waiting || recorder->lineup->flushed)
		write_soon(recorder);
	return err && err != -EAGAIN ? fail("%s", explain(err)) : EXIT_DONE;
}

static uint64_t dataset_size(const struct recorder *recorder)
{
	uint64_t size = recorder->dataset_size;

	kcache_stat(recorder->cache, "used_memory_dataset", &size);
	return size;
}

/*
 * What a dump would take now, and rather less than more. The cache rounds entries up to its
 * size classes, which the last walk shows only for the keys that were there.
 */
static uint64_t estimate_dump_size(const struct recorder *recorder)
{
	uint64_t now = dataset_size(recorder), then = recorder->dataset_size;

	if (now < then)
		return (double)recorder->dump_size * now / then;
	return recorder->dump_size + (now - then) / 4 * 3;
}

static void put_flushes(struct recorder *recorder)
{
	for (unsigned int db = 0; db < KCACHE_DATABASES; db++) {
		if (!(recorder->lineup->flushed >> db & 1))
			continue;
		output_put_flushdb(&recorder->file, db);
		output_put_flushdb(&recorder->new_file, db);
	}
	recorder->lineup->flushed = 0;
}

static int write_within(struct recorder *recorder, uint64_t limit, uint64_t new_limit)
{
	const struct destination files[] = { { &recorder->file, limit },
					     { &recorder->new_file, new_limit } };
	int overdue, fresh;

	put_flushes(recorder);
	overdue = changes_write(&recorder->overdue, recorder->exporter, files, 1);
	if (overdue == EXIT_ERROR)
		return EXIT_ERROR;
	fresh = changes_write(&recorder->changes, recorder->exporter, files, ARRAY_SIZE(files));
	if (fresh == EXIT_ERROR)
		return EXIT_ERROR;
	recorder->full = overdue || fresh || output_size(&recorder->file) > limit;
	recorder->write_due = overdue || fresh ? monotonic_ms() + GATHER_MS : NEVER;
	return output_flush(&recorder->file) ?: output_flush(&recorder->new_file);
}

static int write_changes(struct recorder *recorder)
{
	uint64_t dump_size = estimate_dump_size(recorder);
	uint64_t room = MAX(dump_size / CHANGES_SHARE, CHANGES_MIN);

	if (recorder->rewriting)
		return write_within(recorder, recorder->base_size + room, recorder->walked_size + room);
	return write_within(recorder, MAX(REWRITE_AT * dump_size, REWRITE_MIN), NO_LIMIT);
}

/* The limits are about to change, so the changes that wait get another try. */
static void set_rewriting(struct recorder *recorder, bool rewriting)
{
	recorder->rewriting = rewriting;
	if (recorder->full)
		recorder->write_due = 0;
	recorder->full = false;
}

static bool wants_rewrite(const struct recorder *recorder)
{
	return !recorder->rewriting && (recorder->incomplete || recorder->full);
}

static int begin_rewrite(struct recorder *recorder)
{
	int fd = target_begin(recorder->target);

	if (fd < 0)
		return EXIT_ERROR;
	/* A flush that followed the walk into the new file would wipe keys whose events were lost. */
	put_flushes(recorder);
	output_open(&recorder->new_file, recorder->target->new_path, fd, FILE_JOURNAL,
		    exporter_run_id(recorder->exporter));
	set_rewriting(recorder, true);
	recorder->base_size = output_size(&recorder->file);
	recorder->overdue = recorder->changes;
	recorder->changes = (struct changes){};
	recorder->walk = (struct walk){ .databases = ALL_DATABASES };
	recorder->walked_size = 0;
	recorder->dataset_at_start = dataset_size(recorder);
	recorder->catching_up = recorder->incomplete;
	recorder->incomplete = false;
	kcache_stat(recorder->cache, "keys", &recorder->walk_total);
	return EXIT_DONE;
}

static int continue_rewrite(struct recorder *recorder)
{
	uint64_t size = output_size(&recorder->new_file);

	if (recorder->file.fd < 0)
		progress_show("writing", recorder->walk.keys, recorder->walk_total);
	if (export_step(recorder->exporter, &recorder->walk, &recorder->new_file))
		return EXIT_ERROR;
	recorder->walked_size += output_size(&recorder->new_file) - size;
	if (recorder->walk.databases)
		return EXIT_DONE;
	progress_end();
	if (output_flush(&recorder->new_file))
		return EXIT_ERROR;
	recorder->dump_size = recorder->walked_size;
	recorder->dataset_size = dataset_size(recorder);
	recorder->dataset_size = MAX(recorder->dataset_size, recorder->dataset_at_start);
	recorder->committed = true;
	syncer_queue(&recorder->syncer, (struct sync_job){ JOB_COMMIT, recorder->new_file.fd, 0 });
	return EXIT_DONE;
}

static void take_new_file(struct recorder *recorder)
{
	int old_fd = recorder->file.fd;

	if (old_fd < 0) {
		notify_ready();
		old_fd = recorder->target->fd;
	}
	if (old_fd >= 0)
		syncer_queue(&recorder->syncer, (struct sync_job){ JOB_CLOSE, old_fd, 0 });
	else
		set_rewriting(recorder, false);
	output_close(&recorder->file);
	recorder->file = recorder->new_file;
	recorder->file.path = recorder->target->path;
	recorder->new_file = (struct output){ .fd = -1 };
	recorder->base_size = recorder->walked_size;
	recorder->synced_size = recorder->walked_size;
	changes_clear(&recorder->overdue);
	recorder->committed = false;
	recorder->catching_up = false;
}

static int collect_jobs(struct recorder *recorder)
{
	struct sync_job job;

	while (syncer_collect(&recorder->syncer, &job)) {
		if (job.err)
			return cannot_write(recorder, job.err);
		if (job.kind == JOB_SYNC)
			recorder->syncing = false;
		else if (job.kind == JOB_COMMIT)
			take_new_file(recorder);
		else
			set_rewriting(recorder, false);
	}
	return EXIT_DONE;
}

static bool wants_sync(const struct recorder *recorder)
{
	return !recorder->syncing && output_size(&recorder->file) > recorder->synced_size;
}

static void begin_sync(struct recorder *recorder)
{
	recorder->syncing = true;
	recorder->synced_size = output_size(&recorder->file);
	recorder->sync_due = monotonic_ms() + recorder->fsync_ms;
	syncer_queue(&recorder->syncer, (struct sync_job){ JOB_SYNC, recorder->file.fd, 0 });
}

static void wait_for_work(struct recorder *recorder)
{
	bool flowing = recorder->unread_budget < recorder->ring_size;
	struct pollfd sources[] = {
		{ .fd = recorder->stopping ? -1 : recorder->signal_fd, .events = POLLIN },
		{ .fd = recorder->syncer.fd, .events = POLLIN },
		{ .fd = flowing ? -1 : kcache_fd(recorder->cache), .events = POLLIN },
	};
	int64_t now = monotonic_ms(), due = recorder->write_due;

	if (flowing)
		due = now + NAP_MS;
	if (wants_sync(recorder) && recorder->sync_due < due)
		due = recorder->sync_due;
	if (recorder->walk.databases || wants_rewrite(recorder) || !recorder->unread_budget)
		due = now;
	poll(sources, ARRAY_SIZE(sources),
	     due <= now ? 0 : due - now > INT32_MAX ? -1 : (int)(due - now));
	if (sources[0].revents)
		recorder->stopping = true;
}

static bool wants_write(const struct recorder *recorder)
{
	return monotonic_ms() >= recorder->write_due ||
	       (recorder->changes.waiting >= GATHER_KEYS && !recorder->full);
}

static int take_turn(struct recorder *recorder, bool may_begin_rewrite)
{
	if (may_begin_rewrite && wants_rewrite(recorder) && begin_rewrite(recorder))
		return EXIT_ERROR;
	if (recorder->walk.databases && continue_rewrite(recorder))
		return EXIT_ERROR;
	wait_for_work(recorder);
	if (collect_jobs(recorder) || read_feed(recorder))
		return EXIT_ERROR;
	if (wants_write(recorder) && write_changes(recorder))
		return EXIT_ERROR;
	if (wants_sync(recorder) && monotonic_ms() >= recorder->sync_due)
		begin_sync(recorder);
	return EXIT_DONE;
}

static void drop_new_file(struct recorder *recorder)
{
	if (recorder->new_file.fd >= 0)
		target_close(recorder->target, recorder->new_file.fd);
	output_close(&recorder->new_file);
}

static int record(struct recorder *recorder)
{
	bool owes_rewrite;

	while (!recorder->stopping)
		if (take_turn(recorder, true))
			return EXIT_ERROR;
	/* What was missed before the signal must reach the file; what is missed later need not. */
	owes_rewrite = recorder->incomplete;
	while (owes_rewrite || recorder->catching_up || recorder->committed) {
		bool begins = owes_rewrite && !recorder->rewriting;

		owes_rewrite &= !begins;
		if (take_turn(recorder, begins))
			return EXIT_ERROR;
	}
	drop_new_file(recorder);
	return write_within(recorder, NO_LIMIT, NO_LIMIT) ?: output_end(&recorder->file);
}

static int close_file(struct recorder *recorder, struct output *output, int status)
{
	int err;

	if (output->fd < 0)
		return status;
	if (status)
		output_roll_back(output);
	err = fdatasync(output->fd) ? -errno : 0;
	target_close(recorder->target, output->fd);
	output_close(output);
	return err ? cannot_write(recorder, err) : status;
}

/* After a failure, either file may be the one that has the name. */
static int close_files(struct recorder *recorder, int status)
{
	if (!recorder->committed)
		drop_new_file(recorder);
	status = close_file(recorder, &recorder->file, status);
	return close_file(recorder, &recorder->new_file, status);
}

/* Expiry needs no record: the file has the deadline. */
int subscribe_to_changes(struct kcache *cache, size_t *ring_size)
{
	uint64_t limit = memory_limit(cache), size = RING_BYTES;
	int granted;

	if (limit && limit / RING_SHARE < size)
		size = limit / RING_SHARE > KCACHE_RING_MIN ? limit / RING_SHARE : KCACHE_RING_MIN;
	granted = kcache_subscribe(cache, NULL, 0, KCACHE_CAUSE_ALL & ~KCACHE_CAUSE_EXPIRE,
				   ALL_DATABASES, size);
	if (granted < 0)
		return fail("cannot subscribe to changes: %s", explain(granted));
	*ring_size = granted;
	return EXIT_DONE;
}

static int record_with_syncer(struct recorder *recorder)
{
	int status, err = syncer_start(&recorder->syncer, recorder->target);

	if (err)
		return fail("cannot start a thread: %s", strerror(-err));
	recorder->lineup = exporter_lineup(recorder->exporter);
	status = record(recorder);
	syncer_stop(&recorder->syncer);
	return close_files(recorder, status);
}

int record_changes(struct kcache *cache, size_t ring_size, const struct target *target,
		   int64_t fsync_ms)
{
	struct recorder recorder = {
		.cache = cache, .ring_size = ring_size, .target = target,
		.fsync_ms = fsync_ms, .file.fd = -1, .new_file.fd = -1, .write_due = NEVER,
		.incomplete = true,
	};
	sigset_t signals;
	int status;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	recorder.signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
	if (recorder.signal_fd < 0)
		return fail("cannot wait for signals: %s", strerror(errno));
	recorder.exporter = exporter_new(cache);
	status = recorder.exporter ? record_with_syncer(&recorder) : EXIT_ERROR;
	changes_clear(&recorder.changes);
	changes_clear(&recorder.overdue);
	exporter_free(recorder.exporter);
	close(recorder.signal_fd);
	return status;
}
