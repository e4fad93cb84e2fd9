// SPDX-License-Identifier: MIT
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fail.h"
#include "follow.h"

#define PROGRAM "kcache-follow"

/* The one beside this program is of the same release. */
int run_follow(struct call *call)
{
	char self[PATH_MAX] = "", beside[PATH_MAX + sizeof(PROGRAM)];

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) > 0) {
		snprintf(beside, sizeof(beside), "%s/" PROGRAM, dirname(self));
		execv(beside, call->argv);
	}
	execvp(PROGRAM, call->argv);
	return fail("cannot run " PROGRAM ", which belongs beside kcache or on the PATH: %s",
		    strerror(errno));
}
