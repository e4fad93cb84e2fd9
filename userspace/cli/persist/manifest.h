/* SPDX-License-Identifier: MIT */
/* The folder in which Redis 7 and Valkey keep their append-only file, as parts and a list of them. */
#ifndef PERSIST_MANIFEST_H
#define PERSIST_MANIFEST_H

#include "resp/resp.h"

/*
 * Put the names of the parts in @names, in the order of loading, each with a zero byte after it.
 * @path is the folder, or one manifest in it. Returns EXIT_DONE or fails; free @names either way.
 */
int manifest_read(int folder_fd, const char *path, struct resp_buf *names);
bool is_manifest_name(const char *path);
/* Whether @bytes are an RDB file without keys, which is the first part of a folder that is new. */
bool is_empty_rdb(struct resp_str bytes);

#endif
