// SPDX-License-Identifier: GPL-2.0
/* Key patterns, against fnmatch() where the two mean the same. */
#include <fnmatch.h>

#include "kselftest_harness.h"
#include "server/glob.h"

static struct glob glob;

static bool matches(const char *pattern, const char *text)
{
	glob_compile(&glob, (struct resp_str){ pattern, strlen(pattern) });
	return glob_matches(&glob, (struct resp_str){ text, strlen(text) });
}

TEST(random_patterns)
{
	static const char *const parts[] = { "a", "b", "*", "*", "?", "[ab]", "[^a]", "[b-c]",
					     "\\*" };

	srand48(1);
	for (int round = 0; round < 200000; round++) {
		char pattern[64] = "", text[16] = "", *end = pattern;
		bool expected;

		for (long left = lrand48() % 7; left; left--)
			end = stpcpy(end, parts[lrand48() % 9]);
		for (long i = lrand48() % 9; i--;)
			text[i] = "aabbc*"[lrand48() % 6];
		expected = !fnmatch(pattern, text, 0);
		ASSERT_EQ(expected, matches(pattern, text))
			TH_LOG("%s on %s", pattern, text);
		ASSERT_TRUE(!expected || !strncmp(text, glob.prefix, glob.prefix_len));
	}
}

/* Backtracking into every star would run into the harness's time-out. */
TEST(hostile_patterns)
{
	static char pattern[100001], text[KCACHE_KEY_MAX + 1];

	memset(text, 'a', KCACHE_KEY_MAX);
	for (size_t i = 0; i < sizeof(pattern) - 1; i++)
		pattern[i] = "*a"[i % 2];
	EXPECT_FALSE(matches(pattern, text));
	memcpy(pattern + 4000, "b", 2);
	EXPECT_FALSE(matches(pattern, text));
	pattern[4000] = '\0';
	EXPECT_TRUE(matches(pattern, text));
	EXPECT_TRUE(matches("[\x01-\xff][\xf0-?]", "\xff@"));
}

TEST_HARNESS_MAIN
