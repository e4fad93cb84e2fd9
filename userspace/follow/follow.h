/* SPDX-License-Identifier: MIT */
#ifndef FOLLOW_FOLLOW_H
#define FOLLOW_FOLLOW_H

#include "verb.h"

extern const struct verb follow_verb;

/* In kcache, this becomes kcache-follow; there, it follows. */
int run_follow(struct call *call);

#endif
