// SPDX-License-Identifier: MIT
/* INFO, and other questions about the server. */
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "server/overlay/overlay.h"
#include "server/reply.h"
#include "server/script/cache.h"
#include "server/stats.h"
#include "util/clock.h"

/* The cache's counters that only ever rise, and where CONFIG RESETSTAT last found them. */
static struct {
	const char *name;
	uint64_t start;
} totals[] = {
	{ "keyspace_hits", 0 }, { "keyspace_misses", 0 }, { "rejected_writes", 0 },
	{ "expired_keys", 0 }, { "expired_lag_milliseconds", 0 }, { "expire_cycles", 0 },
	{ "expire_cycle_cpu_milliseconds", 0 }, { "expire_cycle_cpu_microseconds", 0 },
	{ "expired_time_cap_reached_count", 0 }, { "evicted_keys", 0 }, { "evicted_keys_write", 0 },
	{ "evicted_keys_limit", 0 }, { "evicted_keys_host", 0 }, { "lazyfreed_objects", 0 },
};

int info_reset(void)
{
	int err = 0;

	stats_reset();
	for (size_t i = 0; i < ARRAY_SIZE(totals) && !err; i++)
		err = kcache_stat(server.cache, totals[i].name, &totals[i].start);
	return err;
}

/* The module's reports cost most of an INFO, so each is fetched once for all its sections. */
static struct {
	ssize_t len;	/* 0 until it is fetched; or an error */
	char text[KCACHE_REPORT_MAX];
} reports[KCACHE_REPORT_DATABASES + 1];

/* Put the report in @text, of KCACHE_REPORT_MAX bytes. Returns 0 or an error. */
static int copy_report(enum kcache_report_kind kind, char *text)
{
	if (!reports[kind].len)
		reports[kind].len = kcache_report(server.cache, kind, reports[kind].text,
						  KCACHE_REPORT_MAX);
	if (reports[kind].len < 0)
		return (int)reports[kind].len;
	memcpy(text, reports[kind].text, reports[kind].len + 1);
	return 0;
}

/* The value lasts until the next call. */
static int find_setting(const char *wanted, char **value)
{
	static char report[KCACHE_REPORT_MAX];
	int err = copy_report(KCACHE_REPORT_SETTINGS, report);
	char *lines = report, *name;

	if (err)
		return err;
	while (kcache_report_next(&lines, &name, value)) {
		if (!strcmp(name, wanted))
			return 0;
	}
	return -ENOENT;
}

static void add_field(struct resp_buf *text, const char *name, const char *value)
{
	resp_put_raw(text, name, strlen(name));
	resp_put_literal(text, ":");
	resp_put_raw(text, value, strlen(value));
	resp_put_literal(text, "\r\n");
}

static void add_number(struct resp_buf *text, const char *name, uint64_t number)
{
	char digits[RESP_HEADER_MAX];

	*resp_format_number(digits, (int64_t)number) = '\0';
	add_field(text, name, digits);
}

static void add_counter(struct resp_buf *text, const char *name, const char *value)
{
	/* Under these names Redis's clients expect the server's own. */
	bool taken = !strcmp(name, "connected_clients") || !strcmp(name, "uptime_in_seconds") ||
		     !strcmp(name, "total_commands_processed");

	for (size_t i = 0; i < ARRAY_SIZE(totals); i++) {
		if (!strcmp(name, totals[i].name)) {
			add_number(text, name, strtoull(value, NULL, 10) - totals[i].start);
			return;
		}
	}
	if (taken)
		resp_put_literal(text, "kcache_");
	add_field(text, name, value);
}

/* As Redis writes it: "1.50M". */
static void add_human_size(struct resp_buf *text, const char *name, const char *value)
{
	const char *unit = "BKMGTPE";
	double size = strtod(value, NULL);

	for (; size >= 1024; unit++)
		size /= 1024;
	add_text(text, "%s_human:%.*f%c\r\n", name, *unit == 'B' ? 0 : 2, size, *unit);
}

static int add_counters(struct resp_buf *text, bool of_memory)
{
	char report[KCACHE_REPORT_MAX], *lines = report, *name, *value;
	int err = copy_report(KCACHE_REPORT_STATS, report);

	while (!err && kcache_report_next(&lines, &name, &value)) {
		if (of_memory != (!strncmp(name, "used_memory", 11) ||
				  !strncmp(name, "lazyfree", 8)))
			continue;
		add_counter(text, name, value);
		if (!strcmp(name, "used_memory") || !strcmp(name, "used_memory_peak"))
			add_human_size(text, name, value);
	}
	return err;
}

static int add_setting(struct resp_buf *text, const char *name)
{
	char *value;
	int err = find_setting(name, &value);

	if (err)
		return err;
	add_field(text, name, value);
	if (!strcmp(name, "maxmemory"))
		add_human_size(text, name, value);
	return 0;
}

static int add_server(struct resp_buf *text)
{
	uint64_t uptime = (monotonic_ms() - server.started_ms) / 1000;

	add_text(text, "redis_version:%s\r\nredis_mode:standalone\r\n", REDIS_VERSION);
	add_text(text, "server_name:kcache\r\nkcache_version:%s\r\nkcache_name:%s\r\n",
		 KCACHE_RELEASE, server.info.name);
	add_number(text, "arch_bits", 8 * sizeof(void *));
	add_number(text, "process_id", getpid());
	add_number(text, "tcp_port", server.port);
	add_number(text, "uptime_in_seconds", uptime);
	add_number(text, "uptime_in_days", uptime / 86400);
	return add_setting(text, "hz");
}

static int add_clients(struct resp_buf *text)
{
	add_number(text, "connected_clients", server.client_count);
	add_number(text, "maxclients", server.max_clients);
	add_number(text, "blocked_clients", 0);
	return 0;
}

static int add_memory(struct resp_buf *text)
{
	int err = add_counters(text, true);

	add_number(text, "mem_clients_normal", server.buffered);
	add_number(text, "used_memory_lua", sandbox_bytes());
	add_number(text, "used_memory_scripts", script_bytes());
	add_number(text, "number_of_cached_scripts", script_count());
	if (!err)
		err = add_setting(text, "maxmemory");
	return err ? err : add_setting(text, "maxmemory_policy");
}

static int add_persistence(struct resp_buf *text)
{
	add_number(text, "loading", 0);
	add_number(text, "aof_enabled", 0);
	return 0;
}

static int add_stats(struct resp_buf *text)
{
	add_number(text, "total_connections_received", server.stats.connections);
	add_number(text, "total_commands_processed", server.stats.commands);
	add_number(text, "total_error_replies", server.stats.errors);
	add_number(text, "transaction_conflicts", server.stats.conflicts);
	add_number(text, "rejected_connections", server.stats.rejected_connections);
	add_number(text, "evicted_scripts", server.stats.evicted_scripts);
	add_number(text, "evicted_clients", server.stats.dropped_clients);
	return add_counters(text, false);
}

static int add_replication(struct resp_buf *text)
{
	char *role;
	int err = find_setting("role", &role);

	if (err)
		return err;
	add_field(text, "role", strcmp(role, "replica") ? "master" : "slave");
	add_number(text, "connected_slaves", 0);
	return 0;
}

static int add_cpu(struct resp_buf *text)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	add_text(text, "used_cpu_sys:%ld.%06ld\r\nused_cpu_user:%ld.%06ld\r\n",
		 (long)usage.ru_stime.tv_sec, (long)usage.ru_stime.tv_usec,
		 (long)usage.ru_utime.tv_sec, (long)usage.ru_utime.tv_usec);
	return 0;
}

static int add_cluster(struct resp_buf *text)
{
	add_number(text, "cluster_enabled", 0);
	return 0;
}

static int add_keyspace(struct resp_buf *text)
{
	char report[KCACHE_REPORT_MAX], *lines = report, *db, *counts;
	int err = copy_report(KCACHE_REPORT_DATABASES, report);

	while (!err && kcache_report_next(&lines, &db, &counts)) {
		unsigned long long keys = strtoull(counts, &counts, 10);

		add_text(text, "db%s:keys=%llu,expires=%llu,avg_ttl=0\r\n", db, keys,
			 strtoull(counts, NULL, 10));
	}
	return err;
}

struct section {
	const char *name;
	int (*add)(struct resp_buf *text);
	bool by_default;
};

static bool asks_for(const struct request *request, const struct section *section)
{
	for (size_t i = 1; i < request->argc; i++) {
		struct resp_str word = request->argv[i];

		if (resp_is(word, section->name) || resp_is(word, "all") ||
		    resp_is(word, "everything") || (section->by_default && resp_is(word, "default")))
			return true;
	}
	return section->by_default && request->argc == 1;
}

static void run_info(struct client *client, const struct request *request)
{
	static const struct section sections[] = {
		{ "Server", add_server, true },
		{ "Clients", add_clients, true },
		{ "Memory", add_memory, true },
		{ "Persistence", add_persistence, true },
		{ "Stats", add_stats, true },
		{ "Replication", add_replication, true },
		{ "CPU", add_cpu, true },
		{ "Commandstats", stats_add_commands, false },
		{ "Errorstats", stats_add_errors, true },
		{ "Cluster", add_cluster, true },
		{ "Keyspace", add_keyspace, true },
	};
	struct resp_buf text = {};
	int err = 0;

	for (size_t kind = 0; kind < ARRAY_SIZE(reports); kind++)
		reports[kind].len = 0;
	for (size_t i = 0; i < ARRAY_SIZE(sections) && !err; i++) {
		if (!asks_for(request, &sections[i]))
			continue;
		add_text(&text, "%s# %s\r\n", text.len ? "\r\n" : "", sections[i].name);
		err = sections[i].add(&text);
	}
	if (err)
		reply_failure(client, err);
	else
		reply_lines(client, &text);
	resp_buf_free(&text);
}

static void run_time(struct client *client, const struct request *request UNUSED)
{
	struct timespec now = overlay_clock();

	reply_array(client, 2);
	resp_put_decimal(&client->out, now.tv_sec);
	resp_put_decimal(&client->out, now.tv_nsec / 1000);
}

const struct command info_commands[] = {
	COMMAND("info", run_info, -1, 0),
	COMMAND("time", run_time, 1, 0),
	{}
};
