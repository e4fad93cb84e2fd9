// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "cmdline/explain.h"
#include "util/escape.h"
#include "util/fail.h"
#include "problem.h"

struct problem last_problem;

void note_problem(enum problem_kind kind, const char *format, ...)
{
	va_list args;

	last_problem.kind = kind;
	va_start(args, format);
	vsnprintf(last_problem.text, sizeof(last_problem.text), format, args);
	va_end(args);
}

void note_cache_problem(int err)
{
	note_problem(err == -ENOLINK ? PROBLEM_PROMOTED : err == -ENOMEM ? PROBLEM_PASSING :
		     PROBLEM_FINAL, "%s", explain(err));
}

bool error_is(struct resp_str error, const char *code)
{
	return resp_is(resp_cut(&error, ' '), code);
}

static bool is_passing(struct resp_str error)
{
	static const char *const codes[] = { "LOADING", "BUSY", "CLUSTERDOWN", "MASTERDOWN",
					     "TRYAGAIN", "MISCONF", "REDIRECT" };
	static const char full[] = "max number of clients";

	for (size_t i = 0; i < ARRAY_SIZE(codes); i++)
		if (error_is(error, codes[i]))
			return true;
	return memmem(error.ptr, error.len, full, strlen(full));
}

void note_refusal(const char *server, const char *what, struct resp_str error)
{
	if (error_is(error, "NOAUTH"))
		note_problem(PROBLEM_LASTING, "%s asks for a password; give it with --password-file",
			     server);
	else
		note_problem(is_passing(error) ? PROBLEM_PASSING : PROBLEM_LASTING, "%s refuses %s: %s",
			     server, what, quoted_bytes(error.ptr, error.len));
}
