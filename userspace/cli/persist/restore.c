// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

#include "cmdline/verb.h"
#include "util/escape.h"
#include "util/fail.h"
#include "util/file.h"
#include "image.h"
#include "manifest.h"

/*
 * Evicting is what such a cache is for, so it is an error only where a kept key would
 * then go with the file. That file is @consumed, or there is none.
 */
static int restore(const struct call *call, int fd, const struct target *consumed)
{
	enum aof_flaw tolerated = option(call, "salvage") ? AOF_DAMAGED : AOF_BAD_TAIL;
	const char *path = call->args[0].text;
	struct missing evicted = {};
	struct image image;
	int status = image_read(&image, call->cache, fd, path, tolerated) ?: image_store(&image) ?:
		     image_count_evicted(&image, &evicted);

	if (!status && evicted.kept) {
		complain("the %" PRIu64 " keys in %s did not all fit: the cache evicted %" PRIu64 " of them%s",
			 image.keys, quoted(path), evicted.kept + evicted.disposable,
			 consumed ? ", so the file stays" : "");
		status = consumed ? EXIT_ERROR : EXIT_DONE;
	} else if (!status && evicted.disposable) {
		complain("%" PRIu64 " of the %" PRIu64 " keys in %s did not fit, all of them disposable",
			 evicted.disposable, image.keys, quoted(path));
	}
	if (!status && consumed)
		status = image_keep_if_damaged(&image, consumed);
	image_free(&image);
	return status;
}

/* The claim refuses what is no regular file, or is a running journal's. */
static int consume(const struct call *call, const char *path)
{
	struct target target;
	int status, err;

	if (access(path, F_OK) && errno == ENOENT)
		return EXIT_DONE;
	if (target_claim(&target, path))
		return EXIT_ERROR;
	status = restore(call, target.fd, &target);
	err = status ? 0 : target_remove(&target);
	close(target.fd);
	return err ? fail("restored %s, but cannot remove it: %s", quoted(path), strerror(-err)) : status;
}

/* Servers may share a folder. A manifest then stands for its own parts in it. */
static int open_source(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char folder[PATH_MAX], first;

	/* A dump may have any name. */
	if (fd < 0 || !is_manifest_name(path) || pread(fd, &first, 1, 0) != 1 || first == RESP_ARRAY)
		return fd;
	close(fd);
	snprintf(folder, sizeof(folder), "%s", path);
	return open(dirname(folder), O_RDONLY | O_CLOEXEC);
}

static int run_restore(struct call *call)
{
	const char *path = call->args[0].text;
	bool from_input = !strcmp(path, "-");
	int fd, status;

	if (call->db_given)
		return fail("restore takes no -n: the file names each key's database");
	if (from_input && option(call, "consume"))
		return fail("--consume needs a file, not standard input");
	if (!call_cache(call))
		return EXIT_ERROR;
	if (from_input)
		return restore(call, STDIN_FILENO, NULL);
	if (option(call, "consume"))
		return consume(call, path);
	fd = open_source(path);
	if (fd < 0)
		return fail("cannot read %s: %s", quoted(path), strerror(errno));
	status = restore(call, fd, NULL);
	close(fd);
	return status;
}

const struct verb restore_verb = {
	.name = "restore",
	.usage = "FILE|FOLDER",
	.summary = "Load the keys of a dump, a journal or Redis's append-only file or folder",
	.details = "The whole file is checked first. Other keys stay. FILE - is standard input.",
	.example = "kcache restore /var/lib/kcache/default.aof\nkcache restore /var/lib/redis/appendonlydir",
	.options = OPTIONS(OPTION("consume", NULL, "Then remove FILE; a missing FILE is no error"),
			   OPTION("salvage", NULL, "Restore a damaged file up to the damage")),
	.min_args = 1,
	.max_args = 1,
	.run = run_restore,
};
