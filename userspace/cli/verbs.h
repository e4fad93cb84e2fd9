/* SPDX-License-Identifier: MIT */
#ifndef CLI_VERBS_H
#define CLI_VERBS_H

#include "verb.h"

/* Every verb, in the order of --help. NAME stands for a `const struct verb NAME_verb`. */
#define FOR_EACH_VERB(X) \
	X(list) \
	/* end */

#define DECLARE_VERB(name) extern const struct verb name##_verb;
FOR_EACH_VERB(DECLARE_VERB)

extern const struct verb *const verbs[];

#endif
