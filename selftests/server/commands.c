// SPDX-License-Identifier: GPL-2.0
/* What a comparison with Redis cannot show: kcache's limits, and the cache's other users. */
#include "fixture.h"

CACHE_FIXTURE(commands);

TEST_F(commands, share_keys_with_the_library_and_outlive_the_server)
{
	SERVE();
	ASSERT_EQ(0, SET("theirs", "1", .ttl_ms = HOUR, .db = 3));
	ASK("set ours \"a\\r\\nb\"", "+OK");
	ASK("select 3", "+OK");
	ASK("incr theirs", ":2");
	ASK("ttl theirs", ":3???");
	ASK("swapdb 3 4", "+OK");
	EXPECT_TRUE(EXISTS("theirs", .db = 4));
	kill(server, SIGKILL);
	join(server);
	EXPECT_TRUE(HOLDS("ours", "a\r\nb"));
	/* Over the socket that it left. */
	START_KCACHE(SOCKET, "-c", cache.name);
	ASK_ON(dial(SOCKET), "get ours", "a\r\nb");
}

TEST_F(commands, extreme_times)
{
	SERVE();
	ASK("set k v", "+OK");
	ASK("pexpireat k 9223372036854770000", ":1");
	ASK("pexpiretime k", ":263882790666240");
	ASK("pexpireat k 9223372036854770000 gt", ":0");
	ASK("set k v ex 900000000000000", "+OK");
	ASK("pexpiretime k", ":263882790666240");
	ASK("pexpire k -9223372036854775808", ":1");
	ASK("exists k", ":0");
	ASK("set k v px -9223372036854775808", "-ERR invalid expire time in 'set' command");
}

TEST_F(commands, copies_keep_their_deadline_despite_jitter)
{
	SERVE();
	ASK("set k v pxat 4000000000123", "+OK");
	ASSERT_EQ(0, configure("ttl_jitter", "50"));
	ASK("copy k l", ":1");
	ASK("setrange l 0 w", ":1");
	ASK("move l 1", ":1");
	ASK("swapdb 0 1", "+OK");
	ASK("pexpiretime l", ":4000000000123");
}

TEST_F(commands, edits_of_a_long_value_start_from_what_the_key_holds)
{
	SERVE();
	ASK("setrange k 99999 z", ":100000");
	ASK("setrange k 0 a", ":100000");
	ASK("setbit k 9 1", ":0");
	ASK("setbit k 9 1", ":1");
	ASK("getrange k 0 1", "a@");
	ASK("setrange other 1 b", ":2");

	/* Neither an edit that was refused, nor one of a transaction that failed, is remembered. */
	ASSERT_EQ(0, configure("maxmemory", "2mb"));
	ASK("setrange k 3000000 c", OOM);
	ASK("setrange k 2 d", ":100000");
	TRANSACT("-EXECABORT *", "setrange k 0 e", "setrange other 3000000 x");
	ASK("setrange k 3 f", ":100000");
	TRANSACT("[:100000]", "setrange k 4 g");
	ASK("setrange k 5 h", ":100000");
	ASK("getrange k 0 5", "a@dfgh");

	ASSERT_EQ(0, SET("k", "theirs"));
	ASK("setrange k 0 T", ":6");
	EXPECT_TRUE(HOLDS("k", "Theirs"));
	ASK("setrange k 99999 z", ":100000");
	ASK("del k", ":1");
	ASK("setrange k 0 new", ":3");
}

TEST_F(commands, edits_and_moves_leave_the_disposable_mark_alone)
{
	static const char *const changes[] = { "setrange k 0 2", "setbit k 6 1", "incrbyfloat k 1", "move k 1" };

	SERVE();
	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		for (int disposable = 0; disposable < 2; disposable++) {
			for (int in_transaction = 0; in_transaction < 2; in_transaction++) {
				ASK("flushall", "+OK");
				ASSERT_EQ(0, SET("k", "1", .flags = disposable ? KCACHE_F_DISPOSABLE : 0));
				if (in_transaction)
					TRANSACT("[:2 +OK +OK *]", "incr k", "rename k l", "rename l k", changes[i]);
				else
					ASK(changes[i], "*");
				EXPECT_FALSE(HOLDS("k", "1"));
				EXPECT_EQ(1, counter("keys"));
				EXPECT_EQ(disposable, counter("disposable_keys"))
					TH_LOG("after %s", changes[i]);
			}
		}
	}
	TRANSACT("[+OK +OK :1]", "select 1", "set k 1", "setrange k 0 2");
	EXPECT_EQ(0, counter("disposable_keys"));
}

/* Around the most keys that need no overlay. */
TEST_F(commands, on_a_thousand_keys)
{
	SERVE();
	for (int count = KCACHE_ATOMIC_MAX - 1; count <= KCACHE_ATOMIC_MAX + 1; count++) {
		char mset[16 * KiB] = "mset", mget[16 * KiB] = "mget", exists[16 * KiB], text[16];
		const struct resp_value *reply;

		for (int i = 0; i < count; i++) {
			sprintf(strchr(mset, '\0'), " k%d %d", i, count + i);
			sprintf(strchr(mget, '\0'), " k%d", i);
		}
		ASK(mset, "+OK");
		snprintf(exists, sizeof(exists), "exists%.10000s", mget + strlen("mget"));
		sprintf(text, ":%d", count);
		ASK(exists, text);
		send_bytes(peer, mget, stpcpy(strchr(mget, '\0'), "\r\n") - mget);
		reply = next_reply(peer);
		ASSERT_TRUE(reply && reply->span == (size_t)count + 1);
		for (int i = 0; i < count; i++) {
			sprintf(text, "%d", count + i);
			ASSERT_TRUE(resp_is(reply[1 + i].str, text));
		}
	}
}

TEST_F(commands, of_newer_servers)
{
	SERVE();
	ASK("set k a ifeq a", "nil");
	ASK("set k a ifne a get", "nil");
	ASK("set k b ifeq x get", "a");
	ASK("set k b ifeq a ex 1000", "+OK");
	ASK("set k c ifne b", "nil");
	ASK("set k c ifeq b nx", "-ERR syntax error");
	ASK("delifeq k a", ":0");
	ASK("delex k ifne b", ":0");
	ASK("msetex 2 k c l d nx", ":0");
	ASK("msetex 2 k c l d xx", ":0");
	ASK("msetex 3 k c l x l d keepttl", ":1");
	ASK("mget k l", "[c d]");
	ASK("persist k", ":1");
	ASK("persist l", ":0");
	ASK("msetex 2 k c", "-ERR syntax error");
	ASK("delifeq k c", ":1");
	ASK("delex l", ":1");
	ASK("dbsize", ":0");
	ASK("client setinfo lib-name x", "+OK");
	ASK("client info", "* lib-name=x *");
}

TEST_F(commands, other_types_are_unknown)
{
	SERVE();
	ASK("lpush k v", "-ERR unknown command 'lpush', with args beginning with: 'k' 'v' ");
	ASK("fcall \"a\\r\\n+OK\" 0", "-ERR unknown command 'fcall', *: 'a  +OK' '0' ");
	ASK("client tracking on", "-ERR unknown subcommand 'tracking'. Try CLIENT HELP.");
	ASK("command info get nothing", "[[get :2 [+readonly] :1 :1 :1 [] [] [] []] nil]");
}

TEST_F(commands, a_long_key_is_refused_with_its_whole_command)
{
	char line[KCACHE_KEY_MAX + 32];

	SERVE();
	ASK("set a 1", "+OK");
	sprintf(line, "del a %0*d", KCACHE_KEY_MAX + 1, 0);
	ASK(line, "-ERR the key is longer than 4096 bytes");
	sprintf(line, "msetex 2 a 2 %0*d 2", KCACHE_KEY_MAX + 1, 0);
	ASK(line, "-ERR the key is longer than 4096 bytes");
	sprintf(line, "msetnx b 2 %0*d 2", KCACHE_KEY_MAX, 0);
	ASK(line, ":1");
	ASK("get a", "1");
}

TEST_F(commands, edits_lose_no_write_of_the_library)
{
	volatile long *shared = shared_memory(2 * sizeof(long));
	long added = 0;
	char total[32];
	pid_t rival;

	SERVE();
	rival = SPAWN(while (!shared[0]) shared[1] += !OP(INCR, "n", .incr.by = 1));
	ASSERT_TRUE(EVENTUALLY(shared[1]));
	for (int i = 0; i < 500; i++)
		added += ask(peer, "incrbyfloat n 1")[0] != '-';
	shared[0] = 1;
	EXPECT_EQ(0, join(rival));
	EXPECT_LT(0, added);
	sprintf(total, "%ld", added + shared[1]);
	ASK("get n", total);
}

/* Values on both sides of a batch's slot, each read before and after it is replaced. */
TEST_F(commands, pipelines_keep_their_order_with_large_values)
{
	const size_t sizes[] = { 0, 9, 16447, 16448, 16449, 99999, 100000, 5 * MiB, 10, 17000 };
	struct resp_buf out = {};

	SERVE();
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct resp_str set[] = { { "set", 3 }, { "k", 1 },
					  { pattern(sizes[i], i).data, sizes[i] } };

		resp_put_command(&out, 3, set);
		resp_put_words(&out, "get", "k", NULL);
		resp_put_words(&out, "strlen", "k", NULL);
		resp_put_words(&out, "mget", "none", "k", NULL);
		resp_put_raw(&out, "get \"\\x6b\"\r\n", 12);
		resp_put_words(&out, "getrange", "k", "-2000", "-1", NULL);
	}
	send_all(peer, &out);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct bytes value = pattern(sizes[i], i);
		size_t tail = value.len < 2000 ? value.len : 2000;

		NEXT("+OK");
		EXPECT_TRUE(is_value(next_reply(peer), value));
		EXPECT_EQ(sizes[i], (size_t)next_reply(peer)->integer);
		EXPECT_TRUE(is_value(next_reply(peer) + 2, value));
		EXPECT_TRUE(is_value(next_reply(peer), value));
		EXPECT_TRUE(is_value(next_reply(peer),
				     (struct bytes){ value.data + value.len - tail, tail }));
	}
}

TEST_F(commands, more_keys_than_a_batch)
{
	const struct keys keys = KEYS("key", 3000, .size = 5);
	const char *const verbs[] = { "mget", "exists", "del" };
	const struct resp_value *value;
	struct resp_buf out = {};

	SERVE();
	ASSERT_EQ(keys.count, store(keys));
	resp_put_words(&out, "keys", "key*[05]", NULL);
	resp_put_words(&out, "scan", "0", "count", "100000", NULL);
	for (int verb = 0; verb < 3; verb++) {
		resp_put_header(&out, RESP_ARRAY, 1 + keys.count);
		resp_put_text(&out, verbs[verb]);
		for (long i = 0; i < keys.count; i++)
			resp_put_bulk(&out, numbered("key", i).data, 3 + KEY_DIGITS);
	}
	send_all(peer, &out);
	EXPECT_EQ(600U, next_reply(peer)->count);
	EXPECT_EQ(3000U, next_reply(peer)[2].count);
	value = next_reply(peer);
	ASSERT_EQ(3000U, value->count);
	for (long i = 0; i < keys.count; i++)
		ASSERT_TRUE(is_value(value + 1 + i, value_of(keys, i)));
	NEXT(":3000");
	NEXT(":3000");
}

TEST_F(commands, config_needs_the_option)
{
	SERVE();
	ASK("config set hz 20", "-ERR 'config|set' is not allowed: * --allow-config");
	ASK("debug set-active-expire 0", "-ERR * --allow-config");
	ASK("multi", "+OK");
	ASK("config set hz 20", "-ERR * --allow-config");
	ASK("exec", "-EXECABORT *");
	ASK("config get HZ active_expire nothing", "[*]");
	ASK("config get hz", "[hz 10]");
}

TEST_F(commands, config_sets_all_or_none)
{
	SERVE("--allow-config");
	ASK("config set maxmemory 2mb MAXMEMORY-POLICY allkeys-LRU lazyfree-lazy-user-del yes",
	    "+OK");
	EXPECT_STREQ("2097152", setting("maxmemory"));
	ASK("config set hz 20 maxmemory-samples 65",
	    "-ERR CONFIG SET failed (*'maxmemory-samples') - argument must be between 1 and 64 *");
	ASK("config set hz 20 hz 30", "-ERR * duplicate parameter");
	ASK("config set hz 20 appendonly yes", "-ERR * can't set immutable config");
	ASK("config set hz 20 foo 1", "-ERR Unknown option * - 'foo'");
	EXPECT_STREQ("10", setting("hz"));
	ASK("hello 3", "{server redis version * proto :3 id * role master modules []}");
	ASK("config get maxmemory-p* *user-del",
	    "{lazyfree-lazy-user-del yes maxmemory-policy allkeys-lru}");
}

TEST_F(commands, info_counts_as_redis_does)
{
	SERVE("--allow-config");
	ASSERT_EQ(0, SET("large", pattern(100 * KiB, 0), .ttl_ms = HOUR));
	ASK("get none", "nil");
	ASK("config resetstat", "+OK");
	ASK("mset a 1 b 2", "+OK");
	ASK("mget large a none", "[*");
	ASK("strlen a", ":1");
	EXPECT_EQ(3, figure("info stats", "keyspace_hits:"));
	EXPECT_EQ(1, figure("info", "keyspace_misses:"));
	ASK("mget a none a", "[1 nil 1]");
	EXPECT_EQ(5, figure("info stats", "keyspace_hits:"));
	EXPECT_EQ(2, figure("info", "keyspace_misses:"));
	EXPECT_EQ(counter("used_memory"), figure("info memory", "used_memory:"));
	EXPECT_EQ(1, figure("info clients", "connected_clients:"));
	ASK("info keyspace", "# Keyspace\r\ndb0:keys=3,expires=1,avg_ttl=0\r\n");
}

static int lines_with(const char *path, const char *text)
{
	FILE *file = fopen(path, "r");
	char line[512];
	int count = 0;

	while (fgets(line, sizeof(line), file))
		count += !!strstr(line, text);
	fclose(file);
	return count;
}

TEST_F(commands, errors_are_counted_and_unknown_commands_logged_once)
{
	int saved_stderr = dup(STDERR_FILENO);
	char line[32];

	dup2(open("/tmp/log", O_WRONLY | O_CREAT | O_TRUNC, 0600), STDERR_FILENO);
	SERVE("--allow-config");
	dup2(saved_stderr, STDERR_FILENO);
	ASK("SADD s secret\r\nsadd s b\r\nclient tracking on\r\n\"a\\r\\nb:1\"\r\nget", "-ERR *");
	for (int i = 0; i < 4; i++)
		NEXT("-ERR *");
	/* One batch, in which only the increment fails. */
	ASK("set k v\r\nincr k\r\nset k w", "+OK");
	NEXT("-ERR *");
	NEXT("+OK");
	ASK("info commandstats", "*cmdstat_sadd:calls=0,*,rejected_calls=2,failed_calls=0\r\n"
				 "cmdstat_client|tracking:calls=0,*\r\ncmdstat_other:calls=0,*");
	EXPECT_EQ(1, figure("info all", "cmdstat_get:calls=0,usec=0,usec_per_call=0.00,rejected_calls="));
	ASK("info commandstats", "*cmdstat_incr:calls=1,usec=0,usec_per_call=0.00,"
				 "rejected_calls=0,failed_calls=1\r\n*");
	ASK("info commandstats", "*cmdstat_set:calls=2,usec=0,usec_per_call=0.00,"
				 "rejected_calls=0,failed_calls=0\r\n*");
	ASK("info errorstats", "# Errorstats\r\nerrorstat_ERR:count=6\r\n");
	ASK("config resetstat", "+OK");
	ASK("sadd s c", "-ERR *");
	EXPECT_EQ(1, figure("info", "total_error_replies:"));
	EXPECT_EQ(1, lines_with("/tmp/log", "unknown command \"sadd\""));
	EXPECT_EQ(0, lines_with("/tmp/log", "secret"));
	for (int i = 0; i < 400; i++) {
		sprintf(line, "nonsense%d", i);
		ASK(line, "-ERR *");
	}
	EXPECT_EQ(256, lines_with("/tmp/log", "unknown command"));
}

TEST_F(commands, on_a_replica)
{
	struct kcache_follow follow = { KCACHE_NO_TTL, KCACHE_FOLLOW_REPLICA, 0 };

	SERVE();
	ASSERT_EQ(0, call(cache.fd, KCACHE_IOC_FOLLOW, &follow));
	ASSERT_EQ(0, SET("k", "v"));
	ASK("get k", "v");
	ASK("del k", "-READONLY You can't write against a read only replica.");
	ASK("del none other", "-READONLY *");
	ASK("mget k none", "[v nil]");
	ASK("eval \"return redis.call('mget', 'k', 'none')\" 0", "[v nil]");
	ASK("eval \"return redis.pcall('incr', 'n')\" 0", "-READONLY *");
	ASK("info replication", "*role:slave*");
	follow.fresh_ms = 0;
	ASSERT_EQ(0, call(cache.fd, KCACHE_IOC_FOLLOW, &follow));
	ASK("get k", "-MASTERDOWN *");
	ASK("exists k", "-MASTERDOWN *");
	ASK("keys *", "-MASTERDOWN *");
	ASK("mget k none", "-MASTERDOWN *");
	ASK("eval \"pcall(redis.call, 'get', 'k') return 1\" 0", "-MASTERDOWN *");
}

TEST_F(commands, replies_can_be_turned_off)
{
	SERVE();
	ASK("client reply skip\r\nincr n\r\nincr n", ":2");
	ASK("client reply off\r\nincr n\r\nget n\r\nnonsense\r\nclient reply on", "+OK");
	ASK("get n", "3");
}

TEST_F(commands, the_server_ends_with_its_cache)
{
	SERVE();
	ASSERT_EQ(0, destroy_cache(cache.name));
	ASK("get k", "-ERR the cache has been destroyed");
	EXPECT_EQ(2, join(server));
}

TEST_HARNESS_MAIN
