// SPDX-License-Identifier: MIT
/* The command line, from the start of its process to the end. Input and output are on tmpfs. */
#include <err.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"
#include "data.h"
#include "figure.h"

#define TRIES		3
#define TEXT_25		"abcdefghijklmnopqrstuvwxy"
#define TEXT_100	TEXT_25 TEXT_25 TEXT_25 TEXT_25

#define KCACHE(...) ((const char *[]){ "kcache", "-c", cache_name, __VA_ARGS__, NULL })

struct bytes {
	const char *data;	/* NULL if only the length of an output is known */
	size_t len;
};

#define TEXT(text) ((struct bytes){ text, strlen(text) })

static int file_holding(struct bytes bytes)
{
	int file = memfd_create("stream", MFD_CLOEXEC);

	if (file < 0 || pwrite(file, bytes.data, bytes.len, 0) != (ssize_t)bytes.len)
		err(EXIT_ERROR, "a file on tmpfs");
	return file;
}

static bool file_holds(int file, struct bytes wanted)
{
	char *got;
	bool same;

	if (lseek(file, 0, SEEK_END) != (off_t)wanted.len)
		return false;
	if (!wanted.len || !wanted.data)
		return true;
	got = mmap(NULL, wanted.len, PROT_READ, MAP_SHARED, file, 0);
	if (got == MAP_FAILED)
		err(EXIT_ERROR, "a file on tmpfs");
	same = !memcmp(got, wanted.data, wanted.len);
	munmap(got, wanted.len);
	return same;
}

/* Run a program once, and check that it writes @output and exits with no error. */
static double time_program(const char *const *argv, struct bytes input, struct bytes output)
{
	int in = file_holding(input), out = file_holding(TEXT("")), status = 0, error;
	posix_spawn_file_actions_t actions;
	uint64_t start, took;
	pid_t child;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, in, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
	start = now_ns();
	error = posix_spawnp(&child, argv[0], &actions, NULL, (char *const *)argv, environ);
	if (error)
		errx(EXIT_ERROR, "cannot run %s: %s", argv[0], strerror(error));
	waitpid(child, &status, 0);
	took = now_ns() - start;

	if (!WIFEXITED(status) || WEXITSTATUS(status) >= EXIT_ERROR || !file_holds(out, output))
		errx(EXIT_ERROR, "%s: wrong reply", argv[1] ? argv[3] : argv[0]);
	posix_spawn_file_actions_destroy(&actions);
	close(in);
	close(out);
	return took;
}

static void time_best(const char *name, const char *const *argv, struct bytes input,
		      struct bytes output)
{
	double best = time_program(argv, input, output);

	for (int try = 1; try < TRIES && !quick; try++) {
		double took = time_program(argv, input, output);

		best = took < best ? took : best;
	}
	figure(best, time_unit(), NO_TARGET, "command.%s", name);
}

/* Replaces the binary id with 8 letters, the first a '!' for one key in 100. */
static void spell_key(struct kcache_op *op, uint64_t id)
{
	for (int i = 0; i < 8; i++)
		op->key[KEY_LEN - 1 - i] = 'a' + (id >> 4 * i & 15);
	if (id % 100 == 0)
		op->key[0] = '!';
}

static void time_large_value(size_t len)
{
	struct bytes value = { value_pool, len };
	char name[32];

	prepare_values(len);
	snprintf(name, sizeof(name), "set.%zu", len);
	time_best(name, KCACHE("set", "large", "-"), value, TEXT(""));
	snprintf(name, sizeof(name), "get.%zu", len);
	time_best(name, KCACHE("get", "large"), TEXT(""), value);
	snprintf(name, sizeof(name), "dd.%zu", len);
	time_best(name, (const char *[]){ "dd", "bs=1M", "conv=notrunc", "status=none", NULL },
		  value, value);
}

void bench_command(void)
{
	uint64_t keys = scaled(WORKLOAD_KEYS);
	const char *value = TEXT_100;
	char long_key[KCACHE_KEY_MAX + 1] = "";
	struct bytes none = TEXT(""), listing = { NULL, keys * (KEY_LEN + 1) };

	memset(long_key, 'k', KCACHE_KEY_MAX);
	time_best("true", (const char *[]){ "true", NULL }, none, none);
	time_best("set", KCACHE("set", "key", value), none, none);
	time_best("get", KCACHE("get", "key"), none, TEXT(value));
	time_best("miss", KCACHE("get", "absent"), none, none);
	time_best("set-long-key", KCACHE("set", long_key, value), none, none);
	time_large_value(MIB);
	if (!quick)
		time_large_value(64 * MIB);

	must(kcache_flush(cache, 0), "flush");
	fill(0, keys, KCACHE_NO_TTL, spell_key);
	figure(time_program(KCACHE("scan"), none, listing) / keys, time_unit(), NO_TARGET,
	       "command.scan-a-key");
}

/* Each line of input and of output is a format for the line's number. */
static const struct script {
	const char *name, *line, *reply;
} scripts[] = {
	{ "set", "set key:%012u " TEXT_100 "\n", "OK\n" },
	{ "get", "get key:%012u\n", TEXT_100 "\n" },
	{ "miss", "get not:%012u\n", "(nil)\n" },
	{ "set-ttl", "set key:%012u " TEXT_100 " --ttl 1h\n", "OK\n" },
	{ "incr", "incr counter\n", "%u\n" },
	{ "append", "append log x\n", "%u\n" },
	{ "del", "del key:%012u\n", "1\n" },
};

static struct bytes repeat_line(const char *format, unsigned int count)
{
	char *data;
	size_t len;
	FILE *text = open_memstream(&data, &len);

	for (unsigned int number = 1; text && number <= count; number++)
		fprintf(text, format, number);
	if (!text || fclose(text))
		err(EXIT_ERROR, "pipe");
	return (struct bytes){ data, len };
}

void bench_pipe(void)
{
	unsigned int lines = scaled(20000);

	for (size_t i = 0; i < ARRAY_SIZE(scripts); i++) {
		struct bytes input = repeat_line(scripts[i].line, lines);
		struct bytes output = repeat_line(scripts[i].reply, lines);

		figure(time_program(KCACHE("pipe"), input, output) / lines, time_unit(), NO_TARGET,
		       "pipe.%s", scripts[i].name);
		free((void *)input.data);
		free((void *)output.data);
	}
}
