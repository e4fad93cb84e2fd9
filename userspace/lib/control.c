// SPDX-License-Identifier: MIT
/* Creating, destroying and listing named caches. */
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "internal.h"

#define CONTROL_NODE	"/dev/kcache-control"
#define CLASS_DIR	"/sys/class/kcache"

/* ENOENT would read as "no such cache". */
static int module_error(void)
{
	return errno == ENOENT ? -ENXIO : -errno;
}

static int control_call(unsigned long request, void *arg)
{
	int fd = open(CONTROL_NODE, O_RDWR | O_CLOEXEC);
	int ret;

	if (fd < 0)
		return module_error();
	ret = device_call(fd, request, arg);
	close(fd);
	return ret;
}

int kcache_create(const char *name, const struct kcache_create_options *options)
{
	struct kcache_create_options known;
	struct kcache_create create = { 0 };
	int err = kcache_copy_options(&known, sizeof(known), options);

	if (!err)
		err = kcache_copy_text(create.name, sizeof(create.name), name);
	if (err)
		return err;
	if (kcache_copy_text(create.maxmemory, sizeof(create.maxmemory), known.maxmemory) ||
	    kcache_copy_text(create.policy, sizeof(create.policy), known.policy))
		return -EINVAL;
	create.uid = known.uid;
	create.gid = known.gid;
	create.mode = known.mode ? known.mode : 0600;
	return control_call(KCACHE_IOC_CREATE, &create);
}

int kcache_destroy(const char *name)
{
	struct kcache_destroy destroy;
	int err = kcache_copy_text(destroy.name, sizeof(destroy.name), name);

	return err ? err : control_call(KCACHE_IOC_DESTROY, &destroy);
}

static int is_cache(const struct dirent *entry)
{
	return entry->d_type == DT_LNK;
}

int kcache_list(kcache_name_fn *visit, void *arg)
{
	struct dirent **entries;
	int count = scandir(CLASS_DIR, &entries, is_cache, alphasort);
	int stop = 0;

	if (count < 0)
		return module_error();
	for (int i = 0; i < count; i++) {
		if (!stop)
			stop = visit(entries[i]->d_name, arg);
		free(entries[i]);
	}
	free((void *)entries);
	return stop;
}
