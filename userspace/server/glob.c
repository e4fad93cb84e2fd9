// SPDX-License-Identifier: MIT
#include "glob.h"

static void add_range(struct glob_step *step, unsigned int from, unsigned int to)
{
	unsigned int low = from < to ? from : to, high = from < to ? to : from;

	for (unsigned int word = low / 64; word <= high / 64; word++) {
		unsigned int below = word == low / 64 ? low % 64 : 0;
		unsigned int above = word == high / 64 ? 63 - high % 64 : 0;

		step->bytes[word] |= UINT64_MAX << below & UINT64_MAX >> above;
	}
}

/* From after the '[' to after the ']', or to the end if there is none. */
static const unsigned char *compile_class(struct glob_step *step, const unsigned char *at,
					  const unsigned char *end)
{
	bool negated = at < end && *at == '^';

	for (at += negated; at < end && *at != ']'; at++) {
		unsigned int first = *at;

		if (*at == '\\' && end - at > 1)
			first = *++at;
		else if (end - at > 2 && at[1] == '-')
			at += 2;
		add_range(step, first, *at);
	}
	for (int word = 0; negated && word < 4; word++)
		step->bytes[word] = ~step->bytes[word];
	return at + (at < end);
}

void glob_compile(struct glob *glob, struct resp_str pattern)
{
	const unsigned char *at = (const unsigned char *)pattern.ptr, *end = at + pattern.len;

	glob->count = 0;
	glob->prefix_len = 0;
	glob->too_long = false;
	glob->ends_in_star = false;
	while (at < end) {
		unsigned char c = *at++;
		struct glob_step *step;

		if (c == '*') {
			glob->ends_in_star = true;
			continue;
		}
		glob->too_long = glob->count == KCACHE_KEY_MAX;
		if (glob->too_long)
			return;
		step = &glob->steps[glob->count++];
		*step = (struct glob_step){ .after_star = glob->ends_in_star };
		glob->ends_in_star = false;
		if (c == '?') {
			add_range(step, 0, UINT8_MAX);
		} else if (c == '[') {
			at = compile_class(step, at, end);
		} else {
			if (c == '\\' && at < end)
				c = *at++;
			add_range(step, c, c);
			if (!step->after_star && glob->prefix_len == glob->count - 1)
				glob->prefix[glob->prefix_len++] = (char)c;
		}
	}
}

bool glob_matches(const struct glob *glob, struct resp_str text)
{
	/* Only the latest star ever needs to take more: from this step, and this byte on. */
	size_t retry_step = SIZE_MAX, retry_at = 0;
	size_t step = 0, at = 0;

	if (glob->too_long)
		return false;
	for (;;) {
		if (glob->count - step > text.len - at)
			return false;
		if (step < glob->count) {
			unsigned char c = text.ptr[at];

			if (glob->steps[step].after_star) {
				retry_step = step;
				retry_at = at;
			}
			if (glob->steps[step].bytes[c / 64] >> c % 64 & 1) {
				step++;
				at++;
				continue;
			}
		} else if (at == text.len || glob->ends_in_star) {
			return true;
		}
		if (retry_step == SIZE_MAX)
			return false;
		step = retry_step;
		at = retry_at + 1;
	}
}
