// SPDX-License-Identifier: MIT
#include "verbs.h"

#define VERB_ADDRESS(name) &name##_verb,

const struct verb *const verbs[] = { FOR_EACH_VERB(VERB_ADDRESS) NULL };

int main(int argc, char **argv)
{
	return run_verbs(verbs, argc, argv);
}
