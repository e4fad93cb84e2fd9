// SPDX-License-Identifier: MIT
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "cmdline/explain.h"
#include "cmdline/verb.h"
#include "util/escape.h"
#include "util/fail.h"
#include "util/file.h"
#include "export.h"
#include "util/progress.h"

static struct target target;

static uint64_t count_keys(const struct call *call)
{
	uint64_t keys = 0;

	if (call->db_given)
		kcache_count(call->cache, call->db, &keys, NULL);
	else
		kcache_stat(call->cache, "keys", &keys);
	return keys;
}

static int write_keys(struct call *call, const char *path, int fd)
{
	struct walk walk = { .databases = call->db_given ? 1U << call->db : ALL_DATABASES };
	struct exporter *exporter = exporter_new(call->cache);
	/* The count is only for showing progress. */
	uint64_t total = isatty(STDERR_FILENO) ? count_keys(call) : 0;
	int status = EXIT_DONE;
	struct output output;

	if (!exporter)
		return EXIT_ERROR;
	output_open(&output, path, fd, FILE_DUMP, exporter_run_id(exporter));
	while (!status && walk.databases) {
		progress_show("dumping", walk.keys, total);
		status = export_step(exporter, &walk, &output);
	}
	status = status ?: output_end(&output);
	progress_end();
	output_close(&output);
	exporter_free(exporter);
	return status;
}

static void clean_up_and_die(int signal_number)
{
	unlink(target.new_path);
	raise(signal_number);
}

static void on_interrupt(void (*handler)(int))
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESETHAND };

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

static int refuse_to_replace(const char *path)
{
	return fail("%s exists, and --no-clobber keeps it; restore it with --consume, or remove it",
		    quoted(path));
}

static int write_file(struct call *call, const char *path, bool replace)
{
	int fd = target_begin(&target), status, err = 0;

	if (fd < 0)
		return EXIT_ERROR;
	on_interrupt(clean_up_and_die);
	status = write_keys(call, path, fd);
	if (!status)
		err = target_commit(&target, fd, replace);
	on_interrupt(SIG_DFL);
	target_close(&target, fd);
	if (err == -EEXIST)
		return refuse_to_replace(path);
	return err ? fail("cannot write %s: %s", quoted(path), strerror(-err)) : status;
}

static int run_dump(struct call *call)
{
	const char *path = call->args[0].text;
	bool replace = !option(call, "no-clobber");
	int status;

	if (!call_cache(call))
		return EXIT_ERROR;
	if (!strcmp(path, "-")) {
		if (isatty(STDOUT_FILENO))
			return fail("a dump is binary; name a file, or redirect standard output");
		return write_keys(call, path, STDOUT_FILENO);
	}
	if (target_claim(&target, path))
		return EXIT_ERROR;
	if (target.fd < 0)
		return write_file(call, path, replace);
	status = replace ? write_file(call, path, true) : refuse_to_replace(path);
	close(target.fd);
	return status;
}

const struct verb dump_verb = {
	.name = "dump",
	.usage = "FILE",
	.summary = "Write the keys to a file with checksums, which Redis can load too",
	.details = "All databases are written, unless -n names one. FILE - is standard output.",
	.example = "kcache dump /var/lib/kcache/default.aof\nkcache dump - | redis-cli --pipe",
	.options = OPTIONS(OPTION("no-clobber", NULL, "Fail rather than replace FILE")),
	.min_args = 1,
	.max_args = 1,
	.run = run_dump,
};
