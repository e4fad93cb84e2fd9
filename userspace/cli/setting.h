/* SPDX-License-Identifier: MIT */
/* A cache's settings: those in sysfs, and its node's owner, group and mode. */
#ifndef CLI_SETTING_H
#define CLI_SETTING_H

#include "report.h"

/* With a group and no mode, the group is meant to get in. */
#define GROUP_MODE 0660
/* The owner, group and mode of a node that is to stay as it is. */
#define SAME_ACCESS ((struct kcache_create_options){ .uid = -1, .gid = -1 })

/* These return EXIT_DONE, or fail with the cause and the cure. Names are in normal form. */

int read_settings(struct kcache *cache, struct report *settings);
int unknown_setting(struct kcache *cache, const char *name);
int check_setting(struct kcache *cache, const char *name, const char *value);
int change_setting(struct kcache *cache, const char *name, const char *value);
/* If @name is owner, group or mode, put its value in @options; else EXIT_NO. */
int read_access(const char *name, const char *value, struct kcache_create_options *options);
int change_access(struct kcache *cache, const struct kcache_create_options *access);

/* Whether @value, as typed, means what the setting reads back as @running. */
bool same_setting(const char *name, const char *value, const char *running);
bool is_size_setting(const char *name);
bool is_read_only(struct kcache *cache, const char *name);

#endif
