/* SPDX-License-Identifier: MIT */
/* Keeping a file current from the feed of changes. */
#ifndef PERSIST_RECORDER_H
#define PERSIST_RECORDER_H

#include <kcache.h>

#include "file.h"
#include "resp.h"

/*
 * Runs until SIGINT or SIGTERM, and returns EXIT_DONE or fails. @cache must not block.
 * Each file starts with @header. It takes over @target's descriptor.
 */
int record_changes(struct kcache *cache, const struct target *target, struct resp_str header,
		   int64_t fsync_ms);

#endif
