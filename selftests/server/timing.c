// SPDX-License-Identifier: GPL-2.0
/*
 * Nanoseconds a command in kcache-server and in Redis, client and kernel included.
 * Under the runner's --count they are instructions.
 *
 * Usage: server-timing [START]...   (only the rows that start so)
 */
#include <sys/param.h>
#include <time.h>

#include "util/fail.h"
#include "peer.h"

#define KEYS		100000
#define LONG_KEY	200
#define MANY		1000
#define DATA_MAX	(64 << 20)

/* As redis-py and most other clients release a lock. */
#define RELEASE_SCRIPT \
	"if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end return 0"

/*
 * In @words, K is a random key of 16 bytes, L a long one, '=' the last key again, V the value,
 * S the SHA-1 of that script, and ';' ends a command. A '*' before a command gives it its
 * arguments MANY times.
 */
static const struct timing {
	const char *words;
	size_t value_size, depth, commands;
} timings[] = {
	{ "get K", 100, 1, 5000 }, { "get K", 100, 32, 64000 },
	{ "set K V", 100, 1, 5000 }, { "set K V", 100, 32, 64000 },
	{ "set K V ex 3600", 100, 32, 64000 }, { "mget K K K K K K K K K K", 100, 32, 6400 },
	{ "mset K V K V K V K V K V K V K V K V K V K V", 100, 32, 6400 },
	{ "multi;set K V;set K V;set K V;exec", 100, 32, 6400 },
	{ "set K token;evalsha S 1 = token", 100, 32, 6400 }, { "evalsha S 1 K token", 100, 32, 6400 },
	{ "getset K V", 100, 32, 32000 }, { "setrange K 10 x", 100, 32, 32000 },
	{ "getrange K 10 20", 100, 32, 32000 }, { "keys *", 100, 1, 2 },
	{ "scan 0 count 1000", 100, 1, 50 },
	{ "exists K K K", 100, 32, 6400 }, { "multi;get K;get K;get K;exec", 100, 32, 3200 },
	{ "watch K;get =;multi;set = V;exec", 100, 1, 1000 }, { "ttl K", 100, 32, 6400 },
	{ "getex K ex 3600", 100, 32, 6400 }, { "incr n;expire n 60", 100, 32, 6400 },
	{ "dbsize", 100, 32, 640 }, { "ping", 100, 32, 6400 }, { "info", 100, 1, 20 },
	{ "*mget K", 100, 1, 20 }, { "*exists K", 100, 1, 20 }, { "*mset K V", 100, 1, 20 },
	{ "scan 0", 100, 1, 500 }, { "keys key:00000000001*", 100, 1, 2 }, { "keys *77", 100, 1, 2 },
	{ "*del K", 100, 1, 20 },
	{ "get L", 100, 32, 6400 }, { "set L V", 100, 32, 6400 },
	{ "mget L L L L L L L L L L", 100, 32, 640 },
	{ "mget K K K K K K K K K K", 10000, 1, 100 }, { "*mget K", 10000, 1, 3 },
	{ "getset K V", 10000, 1, 100 }, { "getex K ex 3600", 10000, 1, 100 },
	{ "setbit K 80 1;setbit = 80 0", 10000, 1, 100 },
	{ "get K", 10000, 32, 3200 }, { "set K V", 10000, 32, 3200 },
	{ "get K", 100000, 32, 640 }, { "set K V", 100000, 32, 640 },
	{ "get K", 100000, 1, 100 }, { "mget K K K K K K K K K K", 100000, 1, 20 },
	{ "getset K V", 100000, 1, 100 }, { "getex K ex 3600", 100000, 1, 100 },
	{ "multi;get K;set K V;exec", 100000, 1, 100 }, { "append K x", 100000, 1, 100 },
	{ "bitcount K", 100000, 1, 100 }, { "copy K c replace", 100000, 1, 100 },
	{ "get K", 1 << 20, 1, 50 }, { "set K V", 1 << 20, 1, 50 },
	{ "setrange K 10 x", 1 << 20, 1, 50 }, { "getrange K 5000 5010", 1 << 20, 1, 50 },
	{ "setrange key:000000000000 10 x", 1 << 20, 1, 50 }, { "setrange K 1048576 x", 1 << 20, 1, 50 },
	{ "multi;append K x;append K x;exec", 1 << 20, 1, 50 },
	{ "get K", 32 << 20, 1, 3 }, { "set K V", 32 << 20, 1, 3 },
};

static char value[DATA_MAX], sha[41];

static int key_size(const struct timing *timing)
{
	return strchr(timing->words, 'L') ? LONG_KEY : 16;
}

static struct resp_str key_name(const struct timing *timing, size_t number)
{
	static char name[LONG_KEY + 1];

	return (struct resp_str){ name, sprintf(name, "key:%0*zu", key_size(timing) - 4, number) };
}

/* Returns the next word. */
static const char *put_word(struct resp_buf *out, const char *word, const struct timing *timing,
			    size_t keys)
{
	size_t len = strcspn(word, " ;");
	static struct resp_str key;
	static size_t number;

	/* A step that is prime to @keys gives a command MANY different ones. */
	if (*word == 'K' || *word == 'L') {
		number = (*timing->words == '*' ? number + 7919 : (size_t)lrand48()) % keys;
		key = key_name(timing, number);
	}
	if (*word == 'K' || *word == 'L' || *word == '=')
		resp_put_bulk(out, key.ptr, key.len);
	else if (*word == 'S')
		resp_put_text(out, sha);
	else if (*word == 'V')
		resp_put_bulk(out, value, timing->value_size);
	else
		resp_put_bulk(out, word, len);
	return word + len + 1;
}

/* Returns the next command's words, or NULL. */
static const char *put_command(struct resp_buf *out, const char *words, const struct timing *timing,
			       size_t keys)
{
	size_t times = *words == '*' ? MANY : 1, arguments = 0;
	const char *first;

	for (const char *c = words; *c && *c != ';'; c++)
		arguments += *c == ' ';
	resp_put_header(out, RESP_ARRAY, (int64_t)(1 + times * arguments));
	first = put_word(out, words + (times > 1), timing, keys);
	while (times--) {
		words = first;
		for (size_t i = 0; i < arguments; i++)
			words = put_word(out, words, timing, keys);
	}
	return words[-1] ? words : NULL;
}

static void exchange(struct peer *peer, const char *commands, size_t len, size_t count)
{
	send_bytes(peer, commands, len);
	while (count--) {
		const struct resp_value *reply = next_reply(peer);

		if (!reply || reply->type == RESP_ERROR || reply->type == RESP_NULL)
			errx(1, "unexpected reply: %s", show(reply));
	}
}

static void load(struct peer *peer, const struct timing *timing, size_t keys)
{
	struct resp_buf out = {};

	ask(peer, "flushall");
	for (size_t key = 0; key < keys; key++) {
		struct resp_str set[] = { { "set", 3 }, key_name(timing, key),
					  { value, timing->value_size } };

		resp_put_command(&out, 3, set);
	}
	exchange(peer, out.data, out.len, keys);
	resp_buf_free(&out);
}

static long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

/* @before is the row that was last measured, or NULL. */
static long measure(struct peer *peer, const struct timing *timing, const struct timing *before)
{
	size_t keys = DATA_MAX / timing->value_size < KEYS ? DATA_MAX / timing->value_size : KEYS;
	size_t rounds = timing->commands / timing->depth, replies = 0;
	struct resp_buf out = {};
	long start;

	if (!before || before->value_size != timing->value_size ||
	    key_size(before) != key_size(timing) || strchr(before->words, '='))
		load(peer, timing, keys);
	srand48(1);
	for (size_t i = 0; i < timing->commands; i++)
		for (const char *words = timing->words; words; replies++)
			words = put_command(&out, words, timing, keys);
	start = now_ns();
	for (size_t round = 0; round < rounds; round++)
		exchange(peer, out.data + round * (out.len / rounds), out.len / rounds,
			 replies / rounds);
	start = now_ns() - start;
	resp_buf_free(&out);
	return start / (long)timing->commands;
}

static bool is_wanted(const struct timing *timing, char **starts)
{
	for (char **start = starts; *start; start++)
		if (!strncmp(timing->words, *start, strlen(*start)))
			return true;
	return !*starts;
}

int main(int argc __attribute__((unused)), char **argv)
{
	long figures[2][ARRAY_SIZE(timings)];

	/* Until the work of booting has ended. */
	sleep(10);
	for (int redis = 0; redis < 2; redis++) {
		pid_t server = redis ? START_REDIS("redis-server", "/tmp/timing.sock") :
				       START_KCACHE("/tmp/timing.sock");
		struct peer *peer = dial("/tmp/timing.sock");
		const struct timing *before = NULL;

		snprintf(sha, sizeof(sha), "%s", ask(peer, "script load \"" RELEASE_SCRIPT "\""));
		for (size_t i = 0; i < ARRAY_SIZE(timings); i++) {
			if (!is_wanted(&timings[i], argv + 1))
				continue;
			figures[redis][i] = measure(peer, &timings[i], before);
			before = &timings[i];
		}
		ask(peer, "flushall");
		hang_up(peer);
		kill(server, SIGTERM);
		waitpid(server, NULL, 0);
	}
	printf("%-24s %4s %9s %6s %14s %12s\n", "command", "key", "value", "depth", "kcache-server",
	       "Redis");
	for (size_t i = 0; i < ARRAY_SIZE(timings); i++)
		if (is_wanted(&timings[i], argv + 1))
			printf("%-24.24s %4d %9zu %6zu %14ld %12ld\n", timings[i].words,
			       key_size(&timings[i]), timings[i].value_size, timings[i].depth,
			       figures[0][i], figures[1][i]);
	return 0;
}
