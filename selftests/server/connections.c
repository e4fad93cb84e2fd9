// SPDX-License-Identifier: GPL-2.0
/* Who may connect, and that no client harms another. */
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "fixture.h"

#define PORT	6400
#define TCP	"--port", "6400", "--password-file", "/tmp/password"
#define ALICE	1000
#define BOB	1001
#define GROUP	900

CACHE_FIXTURE(connections);

static void save_password(const char *text)
{
	close(creat("/tmp/password", 0600));
	write_file("/tmp/password", text);
}

static bool can_connect(uid_t uid, gid_t gid)
{
	return !join(SPAWN(_exit(setgid(gid) || setuid(uid) || !dial(SOCKET))));
}

static const char *node(void)
{
	static char path[PATH_MAX];

	sprintf(path, "/dev/kcache/%s", cache.name);
	return path;
}

TEST_F(connections, the_socket_lets_in_those_who_can_read_and_write_the_node)
{
	const mode_t modes[][2] = { { 0660, 0660 }, { 0644, 0644 }, { 0622, 0600 } };
	struct stat file;

	ASSERT_EQ(0, chown(node(), ALICE, GROUP));
	for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
		ASSERT_EQ(0, chmod(node(), modes[i][0]));
		SERVE();
		ASSERT_EQ(0, stat(SOCKET, &file));
		EXPECT_EQ(modes[i][1], file.st_mode & 0777);
		EXPECT_TRUE(can_connect(ALICE, ALICE));
		EXPECT_EQ(i == 0, can_connect(BOB, GROUP));
		EXPECT_FALSE(can_connect(BOB, BOB));
		kill(server, SIGTERM);
		EXPECT_EQ(0, join(server));
		EXPECT_EQ(-1, access(SOCKET, F_OK));
	}
}

TEST_F(connections, the_socket_has_the_nodes_access_control_list)
{
	const struct {
		struct posix_acl_xattr_header header;
		struct posix_acl_xattr_entry entries[5];
	} acl = { { POSIX_ACL_XATTR_VERSION }, {
		{ ACL_USER_OBJ, 6, 0 }, { ACL_USER, 6, ALICE }, { ACL_GROUP_OBJ, 0, 0 },
		{ ACL_MASK, 6, 0 }, { ACL_OTHER, 0, 0 },
	} };

	ASSERT_EQ(0, chown(node(), 0, GROUP));
	ASSERT_EQ(0, setxattr(node(), "system.posix_acl_access", &acl, sizeof(acl), 0));
	SERVE();
	EXPECT_TRUE(can_connect(ALICE, ALICE));
	EXPECT_FALSE(can_connect(BOB, GROUP));
}

TEST_F(connections, tcp_needs_the_password)
{
	struct peer *remote;

	save_password("\xef\xbb\xbfs3cret\r\n");
	SERVE(TCP);
	ASK("set k v", "+OK");
	remote = dial_port(PORT);
	ASK_ON(remote, "get k", "-NOAUTH Authentication required.");
	ASK_ON(remote, "multi", "-NOAUTH *");
	ASK_ON(remote, "hello 3", "-NOAUTH *");
	ASK_ON(remote, "auth \"\"", "-WRONGPASS *");
	ASK_ON(remote, "auth s3cre", "-WRONGPASS *");
	ASK_ON(remote, "auth s3crets3cret", "-WRONGPASS *");
	ASK_ON(remote, "auth root s3cret", "-WRONGPASS *");
	ASK_ON(remote, "get k", "-NOAUTH *");
	ASK_ON(remote, "auth s3cret", "+OK");
	ASK_ON(remote, "get k", "v");
	ASK_ON(remote, "reset", "+RESET");
	ASK_ON(remote, "get k", "-NOAUTH *");
	ASK_ON(remote, "hello 3 auth default s3cret", "{server *}");
	ASK_ON(remote, "get k", "v");
	ASK_ON(dial_port(PORT), "*2\r\n$4\r\nauth\r\n$100000",
	       "-ERR Protocol error: invalid bulk length");
}

TEST_F(connections, the_number_of_clients_is_bounded)
{
	struct peer *second;

	SERVE("--max-clients", "2");
	second = dial(SOCKET);
	ASK_ON(second, "ping", "+PONG");
	ASK_ON(dial(SOCKET), "ping", "-ERR max number of clients reached");
	hang_up(second);
	EXPECT_TRUE(EVENTUALLY(!strcmp(ask(dial(SOCKET), "ping"), "+PONG")));
}

TEST_F(connections, malformed_input_ends_that_connection_alone)
{
	static const char *const cases[][2] = {
		{ "*x", "invalid multibulk length" },
		{ "*99999999999999999999", "invalid multibulk length" },
		{ "*1\r\n$-1", "invalid bulk length" },
		{ "*1\r\n$536870913", "invalid bulk length" },
		{ "*1\r\n:1", "expected '$', got ':'" },
		{ "*1\r\n$1\r\nab", "invalid CRLF after a bulk string" },
		{ "get \"k", "unbalanced quotes in request" },
	};
	char line[128];

	SERVE();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct peer *bad = dial(SOCKET);

		sprintf(line, "incr n\r\n%s\r\nincr n", cases[i][0]);
		ASK_ON(bad, line, ":?");
		sprintf(line, "-ERR Protocol error: %s", cases[i][1]);
		EXPECT_TEXT(line, show(next_reply(bad)));
		EXPECT_EQ(NULL, next_reply(bad));
	}
	ASK("get n", "7");
}

TEST_F(connections, a_request_may_come_byte_by_byte)
{
	struct peer *slow;

	SERVE();
	slow = dial(SOCKET);
	for (const char *c = "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$2\r\nvw\r\nget k\r\n"; *c; c++) {
		send_bytes(slow, c, 1);
		ASK("ping", "+PONG");
	}
	EXPECT_TEXT("+OK", show(next_reply(slow)));
	EXPECT_TEXT("vw", show(next_reply(slow)));
}

static long peak_memory(void)
{
	char path[64];

	sprintf(path, "/proc/%d/status", server);
	return strtol(strstr(read_file(path), "VmHWM:") + 6, NULL, 10) * KiB;
}

TEST_F(connections, a_client_that_does_not_read_waits_and_loses_nothing)
{
	struct bytes value = pattern(256 * KiB, 1);
	struct resp_buf out = {};
	struct peer *slow;

	SERVE("--max-buffers", "16mb");
	ASSERT_EQ(0, SET("k", value));
	slow = dial(SOCKET);
	for (int i = 0; i < 300; i++)
		resp_put_words(&out, "get", "k", NULL);
	resp_put_words(&out, "del", "k", NULL);
	send_all(slow, &out);
	shutdown(slow->fd, SHUT_WR);
	EXPECT_TRUE(EVENTUALLY(figure("info", "mem_clients_normal:") > MiB));
	ASK("exists k", ":1");
	for (int i = 0; i < 300; i++)
		ASSERT_TRUE(is_value(next_reply(slow), value));
	EXPECT_TEXT(":1", show(next_reply(slow)));
	EXPECT_EQ(NULL, next_reply(slow));
	EXPECT_GT(32 * MiB, peak_memory());
}

TEST_F(connections, a_whole_pipeline_may_be_written_before_any_reply_is_read)
{
	struct bytes value = pattern(4 * KiB, 1);
	struct resp_buf out = {};

	SERVE();
	for (int i = 0; i < 2500; i++)
		resp_put_command(&out, 2,
				 (struct resp_str[]){ { "echo", 4 }, { value.data, value.len } });
	ASSERT_TRUE(send_all(peer, &out));
	for (int i = 0; i < 2500; i++)
		ASSERT_TRUE(is_value(next_reply(peer), value));
}

/* Once its replies flow again, what has piled up is run without waiting for it to read more. */
TEST_F(connections, a_client_may_pause_in_its_reading_to_write)
{
	struct bytes value = pattern(5 * MiB, 1);
	struct resp_buf out = {};

	SERVE();
	ASSERT_EQ(0, SET("k", value));
	resp_put_words(&out, "get", "k", NULL);
	for (int i = 0; i < 60000; i++)
		resp_put_words(&out, "incr", "n", NULL);
	ASSERT_TRUE(send_all(peer, &out));
	EXPECT_FALSE(HOLDS("n", "60000"));
	ASSERT_TRUE(is_value(next_reply(peer), value));
	EXPECT_TRUE(EVENTUALLY(HOLDS("n", "60000")));
}

TEST_F(connections, commands_run_though_their_client_has_hung_up)
{
	struct resp_buf out = {};

	SERVE();
	for (int i = 0; i < 20000; i++)
		resp_put_words(&out, "incr", "n", NULL);
	ASSERT_TRUE(send_all(peer, &out));
	hang_up(peer);
	EXPECT_TRUE(EVENTUALLY(HOLDS("n", "20000")));
}

TEST_F(connections, whoever_holds_most_is_dropped)
{
	struct bytes value = pattern(3 * MiB, 1);
	struct peer *hog;

	SERVE("--max-buffers", "4mb");
	ASSERT_EQ(0, SET("k", ((struct bytes){ value.data, 2 * MiB })));
	hog = dial(SOCKET);
	send_bytes(hog, "*1\r\n$4000000\r\n", 14);
	send_bytes(hog, value.data, value.len);
	EXPECT_TRUE(EVENTUALLY(figure("info", "mem_clients_normal:") > 3 * MiB));
	send_bytes(peer, "get k\r\n", 7);
	EXPECT_TRUE(is_value(next_reply(peer), (struct bytes){ value.data, 2 * MiB }));
	EXPECT_EQ(NULL, next_reply(hog));

	ASK_ON(dial(SOCKET), "*1\r\n$5000000", "-ERR Protocol error: message is too long");
	ASK_ON(dial(SOCKET), "mget k k k", "closed");
	EXPECT_EQ(2, figure("info", "evicted_clients:"));
}

TEST_F(connections, a_transaction_runs_whole_though_its_replies_do_not_fit)
{
	SERVE("--max-buffers", "1mb");
	ASSERT_EQ(0, SET("k", pattern(600 * KiB, 1)));
	ASK("multi", "+OK");
	ASK("get k", "+QUEUED");
	ASK("get k", "+QUEUED");
	ASK("getex none ex 0", "+QUEUED");
	ASK("del k", "+QUEUED");
	ASK("exec", "closed");
	EXPECT_FALSE(EXISTS("k"));
}

TEST_F(connections, an_endless_transaction_is_dropped)
{
	struct resp_str set[] = { { "set", 3 }, { "k", 1 }, { pattern(MiB / 8, 1).data, MiB / 8 } };
	struct resp_buf out = {};

	SERVE("--max-buffers", "1mb");
	ASK("multi", "+OK");
	for (int i = 0; i < 32; i++)
		resp_put_command(&out, 3, set);
	EXPECT_FALSE(send_all(peer, &out));
	ASK_ON(dial(SOCKET), "exists k", ":0");
}

/* Both at once, since each takes the server's ten seconds of patience. */
TEST_F_TIMEOUT(connections, those_who_never_log_in_or_never_read_are_dropped, 120)
{
	struct resp_str echo[] = { { "echo", 4 }, { pattern(MiB / 8, 1).data, MiB / 8 } };
	struct peer *stranger, *member, *flooder;
	struct resp_buf out = {};

	save_password("s3cret");
	SERVE(TCP, "--max-buffers", "16mb");
	member = dial_port(PORT);
	ASK_ON(member, "auth s3cret", "+OK");
	stranger = dial_port(PORT);
	flooder = dial(SOCKET);
	for (int i = 0; i < 160; i++)
		resp_put_command(&out, 2, echo);
	EXPECT_FALSE(send_all(flooder, &out));
	EXPECT_EQ(NULL, next_reply(stranger));
	ASK_ON(member, "ping", "+PONG");
	EXPECT_EQ(2, figure("info", "connected_clients:"));
}

TEST_HARNESS_MAIN
