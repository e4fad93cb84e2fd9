// SPDX-License-Identifier: MIT
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "words.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

void split_line(struct splitter *splitter, char *line, size_t len)
{
	char *end = line + len, *stray;

	while (end > line && end[-1] == '\r')
		end--;
	*end = '\0';
	/* Not on the first line alone, as files get joined. */
	if (*line == *BYTE_ORDER_MARK && !strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		line += strlen(BYTE_ORDER_MARK);
	splitter->at = line;
	splitter->end = end;
	splitter->word_start = NULL;
	splitter->error = NULL;
	/* Were it to end the line, a value with one in it could smuggle in a verb. */
	stray = strchrnul(line, '\r');
	if (stray < end)
		splitter->error = *stray ?
			"a carriage return in mid-line; end lines with LF or CRLF, or write \"\\r\"" :
			"a zero byte; save the text as UTF-8, not UTF-16, or write \"\\x00\"";
}

static bool is_blank(char c)
{
	return c == ' ' || c == '\t';
}

static bool give_up(struct splitter *splitter, const char *error)
{
	splitter->error = error;
	return false;
}

/* The byte that the escape after a backslash stands for, or -1. Advances *@at. */
static int unescape(char **at)
{
	static const char letters[] = "\"'\\nrtab", bytes[] = "\"'\\\n\r\t\a\b";
	const char *text = *at, *letter = memchr(letters, *text, sizeof(letters) - 1);

	if (letter) {
		(*at)++;
		return bytes[letter - letters];
	}
	if (*text != 'x' || !isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]))
		return -1;
	*at += 3;
	return (int)strtol((char[]){ text[1], text[2], '\0' }, NULL, 16);
}

static bool take_quoted(struct splitter *splitter, struct word *word)
{
	const char quote = *splitter->at;
	char *from = splitter->at + 1, *to = from;

	word->text = from;
	for (;;) {
		size_t plain = strcspn(from, quote == '"' ? "\"\\" : "'\\");
		int byte = '\\';

		if (to != from)
			memmove(to, from, plain);
		to += plain;
		from += plain;
		if (!*from)
			return give_up(splitter, "a quote is not closed");
		if (*from++ == quote)
			break;
		if (quote == '"' || *from == quote)
			byte = unescape(&from);
		if (byte < 0)
			return give_up(splitter, "an unknown escape; in double quotes, write a backslash as \\\\");
		*to++ = (char)byte;
	}
	if (*from && !is_blank(*from))
		return give_up(splitter, "text follows a closing quote; add a space, or put \\ before the quote");
	word->len = to - word->text;
	splitter->word_end = from;
	return true;
}

bool next_word(struct splitter *splitter, struct word *word)
{
	char *at = splitter->at;

	if (splitter->error)
		return false;
	while (is_blank(*at))
		at++;
	if (!*at || (*at == '#' && (splitter->eager_comments || !splitter->word_start || !at[1] ||
				    is_blank(at[1]))))
		return false;
	splitter->at = at;
	splitter->word_start = at;
	word->literal = *at == '"' || *at == '\'';
	if (!word->literal) {
		word->text = at;
		word->len = strcspn(at, " \t");
		splitter->word_end = at + word->len;
	} else if (!take_quoted(splitter, word)) {
		return false;
	}
	splitter->at = splitter->word_end + (splitter->word_end < splitter->end);
	word->text[word->len] = '\0';
	return true;
}
