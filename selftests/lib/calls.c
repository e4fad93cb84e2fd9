// SPDX-License-Identifier: GPL-2.0
/* Each call of the library, and a handle shared by threads and by processes. */
#include <sys/stat.h>
#include <sys/time.h>

#include "handle.h"

CACHE_FIXTURE(calls);

TEST_F(calls, open_by_name_path_and_default)
{
	struct kcache_info info;
	struct kcache *handle;
	char path[128];

	snprintf(path, sizeof(path), "/dev/kcache/%s", cache.name);
	ASSERT_EQ(0, kcache_open(path, NULL, &handle));
	ASSERT_EQ(0, kcache_info(handle, &info));
	EXPECT_STREQ(cache.name, info.name);
	EXPECT_EQ(0, kcache_check_module(handle));
	EXPECT_STREQ(kcache_strerror(-EINVAL), kcache_explain(handle, -EINVAL));
	EXPECT_EQ(FD_CLOEXEC, fcntl(kcache_fd(handle), F_GETFD));
	kcache_close(handle);
	EXPECT_EQ(1, counter("connected_clients"));

	ASSERT_EQ(0, kcache_open(NULL, NULL, &handle));
	ASSERT_EQ(0, kcache_info(handle, &info));
	EXPECT_STREQ("default", info.name);
	kcache_close(handle);
	kcache_close(NULL);
}

TEST_F(calls, open_refusals)
{
	char long_name[KCACHE_NAME_MAX + 2] = "";
	struct kcache *handle;

	memset(long_name, 'n', KCACHE_NAME_MAX + 1);
	EXPECT_EQ(-ENOENT, kcache_open("absent", NULL, &handle));
	EXPECT_EQ(NULL, handle);
	EXPECT_EQ(-EINVAL, kcache_open("", NULL, &handle));
	EXPECT_EQ(-EINVAL, kcache_open("..", NULL, &handle));
	EXPECT_EQ(-ENAMETOOLONG, kcache_open(long_name, NULL, &handle));
	EXPECT_EQ(-ENOTTY, kcache_open("/dev/null", NULL, &handle));
	EXPECT_EQ(-ECHRNG, kcache_open(NULL, KCACHE_OPTIONS(.db = 256), &handle));
	EXPECT_EQ(-EINVAL, kcache_open(NULL, KCACHE_OPTIONS(.flags = 1U << 31), &handle));
	EXPECT_EQ(-EINVAL, kcache_open(NULL, &(struct kcache_options){ .db = 1 }, &handle));
}

TEST_F(calls, options_of_other_sizes)
{
	struct {
		struct kcache_options known;
		uint64_t later;
	} options = { { .size = sizeof(options), .db = 3 }, 0 };
	struct kcache *handle;

	EXPECT_EQ(3, kcache_db(open_handle(&options.known)));
	options.later = 1;
	EXPECT_EQ(-E2BIG, kcache_open(cache.name, &options.known, &handle));
	options.known.size = offsetof(struct kcache_options, db);
	EXPECT_EQ(0, kcache_db(open_handle(&options.known)));
}

TEST_F(calls, a_readable_node_gives_a_reading_handle)
{
	char path[128];

	snprintf(path, sizeof(path), "/dev/kcache/%s", cache.name);
	ASSERT_EQ(0, SET("key", "value"));
	EXPECT_EQ(-EACCES, kcache_del(OPEN(.flags = KCACHE_OPEN_READ_ONLY), S("key")));
	ASSERT_EQ(0, chmod(path, 0644));
	EXPECT_EQ(0, join(SPAWN(
		struct kcache *handle;

		EXPECT_EQ(0, setuid(1000));
		EXPECT_EQ(-EACCES, kcache_open(NULL, NULL, &handle));
		handle = OPEN();
		EXPECT_STREQ("value", text_of(handle, "key"));
		EXPECT_EQ(-EACCES, kcache_del(handle, S("key"))))));
}

TEST_F(calls, get_and_set)
{
	struct kcache *handle = OPEN();
	char buf[8];

	EXPECT_STREQ("ENOENT", text_of(handle, "key"));
	EXPECT_EQ(-ETIME, kcache_set(handle, S("key"), S("value"), 0));
	EXPECT_EQ(0, kcache_set(handle, S("key"), S("value"), KCACHE_NO_TTL));
	EXPECT_STREQ("value", text_of(handle, "key"));
	EXPECT_STREQ("ENOENT", text_of(OPEN(.db = 1), "key"));
	EXPECT_EQ(-ENOBUFS, kcache_get(handle, S("key"), buf, 4));
	EXPECT_EQ(5, kcache_size(handle, S("key")));
	EXPECT_EQ(-ENOENT, kcache_size(handle, S("other")));
	EXPECT_EQ(2, kcache_get_range(handle, S("key"), -3, buf, 2));
	EXPECT_EQ(0, memcmp("lu", buf, 2));
	EXPECT_EQ(0, kcache_set(handle, NULL, 0, NULL, 0, HOUR));
	EXPECT_EQ(0, kcache_get(handle, NULL, 0, NULL, 0));
}

TEST_F(calls, keys_of_every_length_arrive_whole)
{
	struct bytes key = pattern(KCACHE_KEY_MAX + 1, 1);
	struct kcache *handle = OPEN();

	for (size_t len = 0; len <= KCACHE_KEY_MAX; len = len == 70 ? KCACHE_KEY_MAX : len + 1) {
		ASSERT_EQ(0, kcache_set(handle, key.data, len, &len, sizeof(len), HOUR));
		ASSERT_TRUE(holds(cache.fd, (struct bytes){ key.data, len },
				  (struct bytes){ &len, sizeof(len) }));
	}
	EXPECT_EQ(-ENAMETOOLONG, kcache_del(handle, key.data, key.len));
}

TEST_F(calls, lengths_do_not_wrap)
{
	const size_t wraps_to_one = SIZE_MAX - UINT32_MAX + 1;
	struct kcache *handle = OPEN();
	struct kcache_op op;

	if (sizeof(size_t) > sizeof(uint32_t)) {
		EXPECT_EQ(-ENAMETOOLONG, kcache_del(handle, "k", wraps_to_one));
		EXPECT_EQ(-EMSGSIZE, kcache_set(handle, S("k"), "v", wraps_to_one, HOUR));
	}
	kcache_prep_db(256, &op, KCACHE_OP_FLUSH, NULL, 0);
	EXPECT_EQ(-ECHRNG, kcache_exec(handle, &op));
	EXPECT_EQ(-ECHRNG, op.reply.result);
}

TEST_F(calls, get_alloc)
{
	static const size_t sizes[] = { 0, 1, 4096, 4097, 4098, 4099, MiB };
	struct kcache *handle = OPEN();
	void *value = &value;

	EXPECT_EQ(-ENOENT, kcache_get_alloc(handle, S("key"), &value));
	EXPECT_EQ(NULL, value);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct bytes stored = pattern(sizes[i], i);

		ASSERT_EQ(0, SET("key", stored));
		ASSERT_EQ((ssize_t)stored.len, kcache_get_alloc(handle, S("key"), &value));
		EXPECT_EQ(0, memcmp(value, stored.data, stored.len));
		EXPECT_EQ(0, ((char *)value)[stored.len]);
		free(value);
	}
}

TEST_F(calls, exec_alloc_returns_old_values_and_ranges)
{
	struct bytes large = pattern(100 * KiB, 1);
	struct kcache *handle = OPEN();
	struct kcache_op op;
	void *value;

	kcache_prep_set(handle, &op, S("key"), large.data, large.len, HOUR);
	op.flags = KCACHE_F_GET | KCACHE_F_NX;
	EXPECT_EQ(0, kcache_exec_alloc(handle, &op, &value));
	EXPECT_EQ(NULL, value);
	ASSERT_EQ(-EEXIST, kcache_exec_alloc(handle, &op, &value));
	EXPECT_EQ(0, memcmp(value, large.data, large.len));

	kcache_prep(handle, &op, KCACHE_OP_GET, S("key"));
	op.flags = KCACHE_F_RANGE;
	op.offset = KiB;
	ASSERT_EQ(99 * KiB, kcache_exec_alloc(handle, &op, &value));
	EXPECT_EQ(0, memcmp(value, (const char *)large.data + KiB, 99 * KiB));
	op.buf_len = 5000;
	EXPECT_EQ(5000, kcache_exec_alloc(handle, &op, &value));
	op.buf_len = 3;
	EXPECT_EQ(3, kcache_exec_alloc(handle, &op, &value));

	kcache_prep(handle, &op, KCACHE_OP_DEL, S("key"));
	op.flags = KCACHE_F_GET;
	ASSERT_EQ(0, kcache_exec_alloc(handle, &op, &value));
	EXPECT_EQ(0, memcmp(value, large.data, large.len));
	EXPECT_FALSE(EXISTS("key"));
	EXPECT_EQ(-ENOENT, kcache_exec_alloc(handle, &op, &value));
	EXPECT_EQ(NULL, value);

	kcache_prep_set(handle, &op, S("key"), S("value"), HOUR);
	op.flags = KCACHE_F_GET | KCACHE_F_XX;
	EXPECT_EQ(-ENOENT, kcache_exec_alloc(handle, &op, &value));
	EXPECT_EQ(NULL, value);
	kcache_prep(handle, &op, KCACHE_OP_PERSIST, S("key"));
	op.flags = KCACHE_F_GET;
	EXPECT_EQ(-ENOENT, kcache_exec_alloc(handle, &op, &value));
	EXPECT_EQ(NULL, value);
}

TEST_F(calls, exec_alloc_returns_a_keys_details)
{
	struct kcache *handle = OPEN();
	struct kcache_op op;
	void *details;

	ASSERT_EQ(0, SET("key", "value", .flags = KCACHE_F_DISPOSABLE));
	kcache_prep(handle, &op, KCACHE_OP_INSPECT, S("key"));
	ASSERT_EQ(sizeof(struct kcache_key_details), kcache_exec_alloc(handle, &op, &details));
	ASSERT_NE(NULL, details);
	EXPECT_EQ(KCACHE_MARK_DISPOSABLE, ((struct kcache_key_details *)details)->marks);
	free(details);
}

TEST_F(calls, a_long_range_is_one_use_of_its_key)
{
	struct kcache *handle = OPEN();
	struct kcache_op op;
	void *value;

	ASSERT_EQ(0, SET("key", pattern(100 * KiB, 1)));
	kcache_prep(handle, &op, KCACHE_OP_GET, S("key"));
	op.flags = KCACHE_F_RANGE;
	ASSERT_EQ(100 * KiB, kcache_exec_alloc(handle, &op, &value));
	free(value);
	EXPECT_EQ(1, counter("keyspace_hits"));
	EXPECT_EQ(KCACHE_F_RANGE, op.flags);
}

TEST_F(calls, times_to_live)
{
	struct kcache *handle = OPEN();
	int64_t ttl_ms = 0;

	EXPECT_EQ(-ENOENT, kcache_ttl(handle, S("key"), &ttl_ms));
	EXPECT_EQ(-ENOENT, kcache_expire(handle, S("key"), HOUR));
	ASSERT_EQ(0, SET("key", "value"));
	EXPECT_EQ(-EALREADY, kcache_persist(handle, S("key")));
	EXPECT_EQ(0, kcache_expire(handle, S("key"), HOUR));
	EXPECT_EQ(0, kcache_ttl(handle, S("key"), &ttl_ms));
	EXPECT_TRUE(ttl_ms > HOUR - PATIENCE && ttl_ms <= HOUR);
	EXPECT_EQ(0, kcache_persist(handle, S("key")));
	EXPECT_EQ(0, kcache_ttl(handle, S("key"), &ttl_ms));
	EXPECT_EQ(KCACHE_NO_TTL, ttl_ms);
}

TEST_F(calls, changing_keys)
{
	struct kcache *handle = OPEN();
	int64_t sum = 0;
	char key[8];

	EXPECT_EQ(-ENOENT, kcache_random_key(handle, key, sizeof(key)));
	EXPECT_EQ(0, kcache_incr(handle, S("a"), 5, HOUR, NULL));
	EXPECT_EQ(0, kcache_incr(handle, S("a"), -7, HOUR, &sum));
	EXPECT_EQ(-2, sum);
	EXPECT_EQ(3, kcache_append(handle, S("a"), S("x"), HOUR));
	EXPECT_EQ(-EILSEQ, kcache_incr(handle, S("a"), 1, HOUR, &sum));
	EXPECT_EQ(0, kcache_rename(handle, S("a"), S("b")));
	EXPECT_STREQ("-2x", text_of(handle, "b"));
	EXPECT_EQ(0, kcache_exists(handle, S("a")));
	EXPECT_EQ(1, kcache_exists(handle, S("b")));
	EXPECT_EQ(1, kcache_random_key(handle, key, sizeof(key)));
	EXPECT_EQ('b', key[0]);
	EXPECT_EQ(0, kcache_del(handle, S("b")));
	EXPECT_EQ(-ENOENT, kcache_unlink(handle, S("b")));
	ASSERT_EQ(0, SET("b", "value"));
	EXPECT_EQ(0, kcache_unlink(handle, S("b")));
	EXPECT_EQ(-ENOENT, kcache_del(handle, S("b")));
}

TEST_F(calls, counting_and_flushing)
{
	struct kcache *handle = OPEN(.db = 1);
	uint64_t keys = 1, expires = 1;

	store(KEYS("a", 30, .db = 1));
	store(KEYS("b", 20, .db = 1, .ttl_ms = HOUR));
	store(KEYS("c", 7, .db = 11));
	EXPECT_EQ(10, kcache_del_prefix(handle, S("a0000001")));
	EXPECT_EQ(0, kcache_count(handle, 1, &keys, &expires));
	EXPECT_EQ(40, keys);
	EXPECT_EQ(20, expires);
	EXPECT_EQ(0, kcache_flush(handle, 0));
	EXPECT_EQ(0, kcache_count(handle, 1, &keys, NULL));
	EXPECT_EQ(0, keys);
	EXPECT_EQ(-ECHRNG, kcache_count(handle, 16, NULL, NULL));
	EXPECT_EQ(0, kcache_stat(handle, "keys", &keys));
	EXPECT_EQ(7, keys);
	EXPECT_EQ(-ENOENT, kcache_stat(handle, "key", &keys));
	EXPECT_EQ(0, kcache_flush(handle, KCACHE_F_ALL));
	EXPECT_EQ(0, counter("keys"));
}

#define SCANNED	12000

static int tick_off(const void *key, size_t key_len, void *seen)
{
	char text[32];

	snprintf(text, sizeof(text), "%.*s", (int)key_len, (const char *)key);
	if (strncmp(text, "wanted", 6))
		return -EBADMSG;
	((char *)seen)[strtol(text + 6, NULL, 10)] = 1;
	return 0;
}

TEST_F(calls, scan)
{
	struct kcache *handle = OPEN();
	char seen[SCANNED] = {};

	ASSERT_EQ(SCANNED, store(KEYS("wanted", SCANNED)));
	store(KEYS("other", 100));
	EXPECT_EQ(0, kcache_scan(handle, S("wanted"), tick_off, seen));
	EXPECT_EQ(NULL, memchr(seen, 0, SCANNED));
	EXPECT_EQ(-EBADMSG, kcache_scan(handle, NULL, 0, tick_off, seen));
	EXPECT_EQ(-EINVAL, kcache_scan_page("\7\7short", 7, tick_off, seen));
}

TEST_F(calls, submit_runs_each_operation_once_despite_signals)
{
	const struct itimerval often = { { 0, 2000 }, { 0, 2000 } };
	const int count = 10 * KCACHE_BATCH_MAX + 1;
	struct kcache_op *ops = shared_memory(count * sizeof(*ops));
	struct kcache *handle = OPEN();

	for (int i = 0; i < count; i++) {
		kcache_prep(handle, &ops[i], KCACHE_OP_INCR, S("sum"));
		ops[i].incr.by = 1;
		ops[i].ttl_ms = HOUR;
	}
	catch_signal(SIGALRM);
	ASSERT_EQ(0, setitimer(ITIMER_REAL, &often, NULL));
	EXPECT_EQ(0, kcache_submit(handle, ops, count));
	ASSERT_EQ(0, setitimer(ITIMER_REAL, &(struct itimerval){}, NULL));
	for (int i = 0; i < count; i++)
		ASSERT_EQ(i + 1, ops[i].reply.number);
	EXPECT_EQ(0, kcache_submit(handle, NULL, 0));
	EXPECT_EQ(-EFAULT, kcache_submit(handle, NULL, 1));
}

TEST_F(calls, packed_gets_carry_on_across_batches_and_signals)
{
	const struct itimerval often = { { 0, 2000 }, { 0, 2000 } };
	const int count = 5 * KCACHE_BATCH_MAX, half = count / 2;
	struct kcache_op *ops = shared_memory(count * sizeof(*ops));
	char *bufs[] = { shared_memory(3 * half), shared_memory(3 * half) };
	struct kcache *handle = OPEN();

	ASSERT_EQ(0, SET("0", "abc") | SET("1", "def") | SET("2", "ghi"));
	for (int i = 0; i < count; i++) {
		kcache_prep_get(handle, &ops[i], &"012"[i % 3], 1, bufs[i / half], 3 * half);
		ops[i].flags = KCACHE_F_PACKED;
	}
	catch_signal(SIGALRM);
	ASSERT_EQ(0, setitimer(ITIMER_REAL, &often, NULL));
	EXPECT_EQ(0, kcache_submit(handle, ops, count));
	ASSERT_EQ(0, setitimer(ITIMER_REAL, &(struct itimerval){}, NULL));
	for (int i = 0; i < count; i++) {
		ASSERT_EQ(3, ops[i].reply.result);
		ASSERT_EQ(i % half * 3, ops[i].reply.number);
		ASSERT_EQ(0, memcmp(bufs[i / half] + i % half * 3, &"abcdefghi"[i % 3 * 3], 3));
		ASSERT_EQ((uintptr_t)bufs[i / half], ops[i].buf);
		ASSERT_EQ(3 * half, ops[i].buf_len);
	}
}

TEST_F(calls, operations_of_a_later_header)
{
	struct {
		struct kcache_op op;
		uint64_t later;
	} grown[2] = {};
	struct kcache *handle = OPEN();

	kcache_prep_set(handle, &grown[0].op, S("a"), S("1"), HOUR);
	kcache_prep_set(handle, &grown[1].op, S("b"), S("2"), HOUR);
	EXPECT_EQ(0, kcache_submit_sized(handle, &grown->op, sizeof(*grown), 2));
	EXPECT_TRUE(HOLDS("b", "2"));
	EXPECT_EQ(0, kcache_exec_sized(handle, &grown->op, sizeof(*grown)));
	grown->later = 1;
	EXPECT_EQ(-E2BIG, kcache_exec_sized(handle, &grown->op, sizeof(*grown)));
	EXPECT_EQ(-EINVAL, kcache_exec_sized(handle, &grown->op, 8));
}

static int note_event(const struct kcache_event *event, void *notes)
{
	return fprintf(notes, "%d:%.*s ", event->cause, event->key_len, event->key) < 0;
}

TEST_F(calls, feed)
{
	struct kcache *handle = OPEN(.flags = KCACHE_OPEN_NONBLOCK);
	char text[64] = "";
	FILE *notes = fmemopen(text, sizeof(text), "w");

	ASSERT_LT(0, kcache_subscribe(handle, S("a"), KCACHE_CAUSE_ALL, 1, 0));
	EXPECT_EQ(-EAGAIN, kcache_read_events(handle, note_event, notes));
	SET("a-long-key", "value");
	SET("b", "value");
	OP(DEL, "a-long-key");
	EXPECT_EQ(0, kcache_read_events(handle, note_event, notes));
	fclose(notes);
	EXPECT_STREQ("1:a-long-key 4:a-long-key ", text);
}

TEST_F(calls, settings)
{
	struct kcache *handle = OPEN();
	char text[KCACHE_REPORT_MAX];

	EXPECT_EQ(0, kcache_config_check(handle, "maxmemory-policy", "allkeys-lfu"));
	EXPECT_STREQ("disposable-adaptive", setting("maxmemory_policy"));
	EXPECT_EQ(0, kcache_config_set(handle, "MaxMemory-Policy", "allkeys-lru"));
	EXPECT_STREQ("allkeys-lru", setting("maxmemory_policy"));
	EXPECT_EQ(11, kcache_config_get(handle, "maxmemory-policy", text, 12));
	EXPECT_STREQ("allkeys-lru", text);
	EXPECT_EQ(-ENOBUFS, kcache_config_get(handle, "maxmemory-policy", text, 11));
	EXPECT_EQ(-ENOENT, kcache_config_get(handle, "max", text, sizeof(text)));
	EXPECT_EQ(-ENOENT, kcache_config_set(handle, "../default/hz", "5"));
	EXPECT_EQ(-EINVAL, kcache_config_set(handle, "hz", ""));
	EXPECT_EQ(-ERANGE, kcache_config_set(handle, "maxmemory_samples", "65"));
	EXPECT_LT(0, kcache_report(handle, KCACHE_REPORT_SETTINGS, text, sizeof(text)));
	EXPECT_NE(NULL, strstr(text, "maxmemory_samples 5\n"));
}

TEST_F(calls, follow_and_promote)
{
	struct kcache *follower = OPEN(), *client = OPEN();

	ASSERT_EQ(0, kcache_follow(follower, KCACHE_FOLLOW_REPLICA, 0));
	EXPECT_STREQ("ESTALE", text_of(client, "key"));
	EXPECT_EQ(-EROFS, kcache_set(client, S("key"), S("value"), HOUR));
	EXPECT_EQ(0, kcache_promote(client));
	EXPECT_EQ(0, kcache_set(client, S("key"), S("value"), HOUR));
}

static int note_name(const char *name, void *notes)
{
	return strncmp(name, "test-", 5) && fprintf(notes, "%s ", name) < 0;
}

TEST_F(calls, named_caches)
{
	char text[64] = "";
	FILE *notes = fmemopen(text, sizeof(text), "w");
	struct kcache *handle;
	struct stat node;

	ASSERT_EQ(0, kcache_create("pages", KCACHE_CREATE_OPTIONS(.maxmemory = "4mb", .gid = 900,
								  .policy = "allkeys-lru",
								  .mode = 0660)));
	ASSERT_EQ(0, kcache_create("jobs", NULL));
	EXPECT_EQ(-EEXIST, kcache_create("jobs", NULL));
	EXPECT_EQ(-EINVAL, kcache_create("bad", KCACHE_CREATE_OPTIONS(.policy = "none")));
	EXPECT_EQ(0, kcache_list(note_name, notes));
	fclose(notes);
	EXPECT_STREQ("default jobs pages ", text);

	ASSERT_EQ(0, kcache_open("pages", NULL, &handle));
	ASSERT_EQ(0, fstat(kcache_fd(handle), &node));
	EXPECT_EQ(0660, node.st_mode & 0777);
	EXPECT_EQ(900, node.st_gid);
	EXPECT_EQ(7, kcache_config_get(handle, "maxmemory", text, sizeof(text)));
	EXPECT_STREQ("4194304", text);
	EXPECT_EQ(0, kcache_destroy("pages"));
	EXPECT_EQ(0, kcache_destroy("jobs"));
	EXPECT_EQ(-ENOENT, kcache_destroy("jobs"));
	EXPECT_EQ(-ENODEV, kcache_exists(handle, S("key")));
	EXPECT_EQ(-ENODEV, kcache_config_set(handle, "hz", "5"));
	EXPECT_STREQ("the cache has been destroyed", kcache_strerror(-ENODEV));
	EXPECT_STREQ(strerror(EPIPE), kcache_strerror(-EPIPE));
}

TEST_F(calls, a_failure_to_open_speaks_of_no_key_or_open_handle)
{
	struct kcache *none;
	int err = kcache_open("none", NULL, &none);

	ASSERT_EQ(-ENOENT, err);
	EXPECT_NE(NULL, strstr(kcache_open_strerror(err), "no such cache"));
	EXPECT_NE(NULL, strstr(kcache_strerror(err), "cache does not exist"));
	EXPECT_EQ(0, join(SPAWN(EXPECT_EQ(0, setuid(65534));
				err = kcache_open(cache.name, NULL, &none);
				EXPECT_EQ(-EACCES, err);
				EXPECT_NE(NULL, strstr(kcache_open_strerror(err), "no permission to open"));
				EXPECT_NE(NULL, strstr(kcache_strerror(err), "permission denied")))));
	EXPECT_STREQ("not a kcache device", kcache_open_strerror(-ENOTTY));
}

TEST_F(calls, add_sets_only_a_missing_key)
{
	struct kcache *handle = OPEN();

	EXPECT_EQ(0, kcache_add(handle, S("key"), S("first"), HOUR));
	EXPECT_EQ(-EEXIST, kcache_add(handle, S("key"), S("second"), KCACHE_NO_TTL));
	EXPECT_TRUE(HOLDS("key", "first"));
	EXPECT_LT(HOUR - PATIENCE, reply.ttl_ms);
}

TEST_F(calls, getex_reads_and_changes_the_ttl)
{
	struct kcache *handle = OPEN();
	char text[8] = "";

	EXPECT_EQ(-ENOENT, kcache_getex(handle, S("key"), text, sizeof(text), HOUR));
	ASSERT_EQ(0, SET("key", "value"));
	EXPECT_EQ(5, kcache_getex(handle, S("key"), text, sizeof(text), KCACHE_NO_TTL));
	EXPECT_STREQ("value", text);
	EXPECT_EQ(-ETIME, kcache_getex(handle, S("key"), text, sizeof(text), 0));
	EXPECT_EQ(-ENOBUFS, kcache_getex(handle, S("key"), text, 4, HOUR));
	EXPECT_TRUE(EXISTS("key") && reply.ttl_ms == KCACHE_NO_TTL);
	EXPECT_EQ(5, kcache_getex(handle, S("key"), text, sizeof(text), HOUR));
	EXPECT_TRUE(EXISTS("key") && reply.ttl_ms > HOUR - PATIENCE);
	EXPECT_EQ(5, kcache_getex(handle, S("key"), text, sizeof(text), KCACHE_NO_TTL));
	EXPECT_TRUE(EXISTS("key") && reply.ttl_ms == KCACHE_NO_TTL);
}

TEST_F(calls, a_bounded_increment_says_when_to_retry)
{
	struct kcache *handle = OPEN();
	int64_t sum, retry_ms;

	EXPECT_EQ(0, kcache_incr_bounded(handle, S("key"), 2, 0, 3, HOUR, NULL, NULL));
	EXPECT_EQ(-EDQUOT, kcache_incr_bounded(handle, S("key"), 2, 0, 3, 1, &sum, &retry_ms));
	EXPECT_EQ(2, sum);
	EXPECT_TRUE(retry_ms > HOUR - PATIENCE && retry_ms <= HOUR);
	EXPECT_EQ(-EDQUOT, kcache_incr_bounded(handle, S("key"), -3, 0, 3, 1, NULL, NULL));
	EXPECT_EQ(0, kcache_incr_bounded(handle, S("key"), 1, 0, 3, 1, &sum, NULL));
	EXPECT_EQ(3, sum);
}

static void *add_thousand(void *handle)
{
	for (int i = 0; i < 1000; i++)
		kcache_incr(handle, S("sum"), 1, HOUR, NULL);
	return NULL;
}

TEST_F(calls, threads_and_children_share_a_handle)
{
	struct kcache *handle = OPEN();

	for (int i = 0; i < 3; i++)
		SPAWN(run_threads(4, add_thousand, handle); kcache_close(handle));
	run_threads(4, add_thousand, handle);
	EXPECT_EQ(0, join_all());
	EXPECT_STREQ("16000", text_of(handle, "sum"));
}

TEST_HARNESS_MAIN
