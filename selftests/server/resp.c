// SPDX-License-Identifier: GPL-2.0
/* The RESP reader and writer. The fuzz target checks that input may be cut up anywhere. */
#include "kselftest_harness.h"
#include "peer.h"

#define WITH_LEN(text) text, sizeof(text) - 1

static struct resp_reader reader = { .limits = { .bulk = 100, .elements = 20, .message = 150 } };

TEST(a_cut_off_command_is_not_damage)
{
	const char command[] = "*2\r\n$3\r\nGET\r\n$4\r\na\r\n\0\r\n";

	for (size_t len = 0; len < sizeof(command) - 1; len++)
		ASSERT_EQ(0, resp_read_command(&reader, command, len));
	ASSERT_EQ((ssize_t)sizeof(command) - 1,
		  resp_read_command(&reader, command, sizeof(command)));
	ASSERT_EQ(2U, reader.argc);
	EXPECT_EQ(command + 17, reader.argv[1].ptr);
	EXPECT_EQ(4U, reader.argv[1].len);
}

TEST(damage_is_found_at_its_first_byte)
{
	static const struct {
		const char *text;
		int err;
		size_t at;
	} cases[] = {
		{ "x", EPROTO, 0 }, { "*0", EPROTO, 1 }, { "*-", EPROTO, 1 }, { "*1\n", EPROTO, 2 },
		{ "*1\r\n:", EPROTO, 4 }, { "*1\r\n$01", EPROTO, 6 }, { "*1\r\n$\r", EPROTO, 5 },
		{ "*1\r\n$1\r\nab", EPROTO, 9 }, { "*21", EMSGSIZE, 1 }, { "*1\r\n$101", EMSGSIZE,
									   5 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		EXPECT_EQ(-cases[i].err,
			  resp_read_command(&reader, cases[i].text, strlen(cases[i].text)));
		EXPECT_EQ(cases[i].at, reader.error_at);
	}
}

/* The reader takes its quick path only once an earlier command has made room for the arguments. */
TEST(long_lengths_are_read_exactly)
{
	static const char value[100000];
	struct resp_buf command = {};

	resp_reader_init(&reader, RESP_LIMITS_DEFAULT);
	for (size_t len = 10; len <= sizeof(value); len *= 10) {
		command.len = 0;
		resp_put_header(&command, RESP_ARRAY, 1);
		resp_put_bulk(&command, value, len);
		ASSERT_EQ((ssize_t)command.len, resp_read_command(&reader, command.data, command.len));
		EXPECT_EQ(len, reader.argv[0].len);
		for (size_t cut = 0; cut < 16; cut++)
			ASSERT_EQ(0, resp_read_command(&reader, command.data, cut));
		ASSERT_EQ((ssize_t)command.len, resp_read_command(&reader, command.data, command.len));
	}
	/* This is 1 more than 2 to the power of 64. */
	EXPECT_EQ(-EMSGSIZE,
		  resp_read_command(&reader, WITH_LEN("*1\r\n$18446744073709551617\r\nx\r\n")));
	EXPECT_EQ(-EPROTO, resp_read_command(&reader, WITH_LEN("*1\r\n$1000x\r\n")));
}

TEST(inline_commands_are_unquoted)
{
	char line[] = " set\t\"a \\x41\\n\\\"\" 'it\\'s\\n' \"\" x\\y\r\n", open[] = "a \"b\"c\n";
	const char *const words[] = { "set", "a A\n\"", "it's\\n", "", "x\\y" };

	ASSERT_EQ((ssize_t)sizeof(line) - 1, resp_read_request(&reader, WITH_LEN(line)));
	ASSERT_EQ(5U, reader.argc);
	for (size_t i = 0; i < reader.argc; i++)
		EXPECT_TRUE(resp_is(reader.argv[i], words[i]));
	EXPECT_EQ(-EPROTO, resp_read_request(&reader, WITH_LEN(open)));
}

TEST(replies_nest)
{
	const char reply[] = "%2\r\n+a\r\n*3\r\n:-5\r\n$-1\r\n*0\r\n!1\r\ne\r\n*2\r\n_\r\n#t\r\n";

	ASSERT_EQ((ssize_t)sizeof(reply) - 1, resp_read_reply(&reader, WITH_LEN(reply)));
	EXPECT_STREQ("{+a [:-5 nil []] -e [nil #t]}", show(reader.reply));
	EXPECT_EQ(-5, reader.reply[3].integer);
	EXPECT_EQ(-EMSGSIZE, resp_read_reply(&reader, WITH_LEN("*10\r\n*10\r\n")));
}

/* Any rereading from the start would run into the harness's time-out. */
TEST(huge_messages_byte_by_byte)
{
	struct resp_buf command = {}, nest = {};

	resp_reader_init(&reader, RESP_LIMITS_DEFAULT);
	resp_put_header(&command, RESP_ARRAY, 1000000);
	for (int i = 0; i < 1000000; i++) {
		resp_put_decimal(&command, i);
		resp_put_header(&nest, RESP_ARRAY, i < 999999);
	}
	for (size_t len = 0; len < command.len; len++)
		ASSERT_EQ(0, resp_read_command(&reader, command.data, len));
	ASSERT_EQ((ssize_t)command.len, resp_read_command(&reader, command.data, command.len));
	EXPECT_TRUE(resp_is(reader.argv[999999], "999999"));
	for (size_t len = 0; len < nest.len; len++)
		ASSERT_EQ(0, resp_read_reply(&reader, nest.data, len));
	ASSERT_EQ((ssize_t)nest.len, resp_read_reply(&reader, nest.data, nest.len));
	EXPECT_EQ(1000000U, reader.reply->span);
}

TEST(numbers_and_lines)
{
	struct resp_buf out = {};
	int64_t number;

	resp_put_header(&out, RESP_INTEGER, INT64_MIN);
	resp_put_decimal(&out, INT64_MAX);
	resp_put_line(&out, RESP_ERROR, "a\r\nb");
	resp_put_raw(&out, "", 1);
	EXPECT_STREQ(":-9223372036854775808\r\n$19\r\n9223372036854775807\r\n-a  b\r\n", out.data);
	ASSERT_TRUE(resp_to_int((struct resp_str){ WITH_LEN("-9223372036854775808") }, &number));
	EXPECT_EQ(INT64_MIN, number);
	EXPECT_FALSE(resp_to_int((struct resp_str){ WITH_LEN("9223372036854775808") }, &number));
	EXPECT_FALSE(resp_to_int((struct resp_str){ WITH_LEN("-0") }, &number));
}

TEST_HARNESS_MAIN
