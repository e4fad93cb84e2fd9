// SPDX-License-Identifier: MIT
/* A line from a redis.conf is no typing mistake, so the nearest name of ours would mislead. */
#include <fnmatch.h>
#include <stddef.h>

#include "redis_names.h"
#include "util/fail.h"

/* Of Redis 6 to 8, its modules, Sentinel and Valkey 9. None comes near a name of kcache's own. */
static const char *const patterns[] = {
	"acl*", "active_defrag_*", "active_expire_effort", "activedefrag", "activerehashing",
	"always_show_logo", "aof_*", "append*", "array_*", "auto_aof_*", "availability_zone",
	"bf_*", "bgsave_cpulist", "bind", "bind_source_addr", "bio_cpulist",
	"busy_reply_threshold", "cf_*", "client_*", "cluster_*", "commandlog_*", "crash_*",
	"daemonize", "databases", "dbfilename", "dir", "disable_thp", "dual_channel_*",
	"dynamic_hz", "enable_*", "extended_redis_compatibility", "gopher_enabled", "hash_*",
	"hide_user_data_from_log", "hll_*", "ignore_warnings", "import_mode", "include",
	"io_threads*", "jemalloc_bg_thread", "key_memory_histograms", "latency_*",
	"lazyfree_lazy_user_*", "list_*", "loadmodule", "locale_collate", "log_*", "logfile",
	"loglevel", "lookahead", "lua_*", "master*", "max_new_*", "maxclients",
	"maxmemory_clients", "maxmemory_eviction_tenacity", "min_replicas_*", "min_slaves_*",
	"mptcp", "no_appendfsync_on_rewrite", "notify_keyspace_events", "oom_score_*", "pidfile",
	"port", "prefetch_*", "primary*", "proc_title_template", "propagation_error_behavior",
	"protected_mode", "proto_max_bulk_len", "rdb*", "rdma_*", "rename_command", "repl_*",
	"replica_announce*", "replica_full_sync_*", "replica_ignore_*", "replica_priority",
	"replica_read_only", "replica_serve_stale_data", "replicaof", "requirepass",
	"sanitize_dump_payload", "save", "search_*", "sentinel", "server_cpulist", "set_max_*",
	"set_proc_title", "shutdown_*", "slave*", "slot_migration_*", "slowlog_*",
	"socket_mark_id", "stop_writes_on_bgsave_error", "stream_*", "supervised", "syslog_*",
	"tcp_*", "timeout", "tls_*", "tracking_table_max_keys", "ts_*", "unixsocket*", "user",
	"vset_*", "zset_*",
};

bool is_redis_only(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if (!fnmatch(patterns[i], name, 0))
			return true;
	return false;
}
