// SPDX-License-Identifier: MIT
/* The verbs for named caches. */
#include <stdio.h>

#include "explain.h"
#include "fail.h"
#include "verbs.h"

static int print_name(const char *name, void *unused __attribute__((unused)))
{
	puts(name);
	return 0;
}

static int run_list(struct call *call __attribute__((unused)))
{
	int err = kcache_list(print_name, NULL);

	return err ? fail("%s", explain(err)) : EXIT_DONE;
}

const struct verb list_verb = {
	.name = "list",
	.summary = "Print the names of the caches",
	.example = "kcache list",
	.run = run_list,
};
