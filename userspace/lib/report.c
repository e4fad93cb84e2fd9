// SPDX-License-Identifier: MIT
/* Figures and settings. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "internal.h"

#define NAME_SIZE	sizeof(((struct kcache_setting *)NULL)->name)

ssize_t kcache_report(struct kcache *cache, enum kcache_report_kind kind, char *buf, size_t buf_len)
{
	struct kcache_report report = {
		.buf = (uintptr_t)buf,
		.buf_len = kcache_clamp_len(buf_len),
		.kind = kind,
	};

	return device_call(cache->fd, KCACHE_IOC_REPORT, &report);
}

int kcache_report_next(char **lines, char **name, char **value)
{
	*value = strsep(lines, "\n");
	*name = strsep(value, " ");
	return *value != NULL;
}

/* Not tolower(), whose answer for 'I' depends on the locale. */
static int file_name(char file[NAME_SIZE], const char *name)
{
	if (kcache_copy_text(file, NAME_SIZE, name))
		return -ENOENT;
	for (char *c = file; *c; c++) {
		if (*c == '-')
			*c = '_';
		else if (*c >= 'A' && *c <= 'Z')
			*c += 'a' - 'A';
	}
	return 0;
}

/* Read a report into @text, of KCACHE_REPORT_MAX bytes, and find what follows @name on its line. */
static int report_line(struct kcache *cache, enum kcache_report_kind kind, const char *name,
		       char *text, char **rest)
{
	char word[NAME_SIZE], *first_word;
	ssize_t ret;

	if (file_name(word, name))
		return -ENOENT;
	ret = kcache_report(cache, kind, text, KCACHE_REPORT_MAX);
	if (ret < 0)
		return (int)ret;
	while (kcache_report_next(&text, &first_word, rest))
		if (!strcmp(first_word, word))
			return 0;
	return -ENOENT;
}

int kcache_stat(struct kcache *cache, const char *name, uint64_t *value)
{
	char text[KCACHE_REPORT_MAX] uninitialized, *rest;
	int err = report_line(cache, KCACHE_REPORT_STATS, name, text, &rest);

	if (!err)
		*value = strtoull(rest, NULL, 10);
	return err;
}

int kcache_count(struct kcache *cache, unsigned int db, uint64_t *keys, uint64_t *expires)
{
	char text[KCACHE_REPORT_MAX] uninitialized, *rest;
	const char digits[] = { (char)('0' + db / 10), (char)('0' + db % 10), '\0' };
	uint64_t key_count;
	int err;

	if (db >= KCACHE_DATABASES)
		return -ECHRNG;
	err = report_line(cache, KCACHE_REPORT_DATABASES, digits + (db < 10), text, &rest);
	/* An empty database has no line. */
	if (err == -ENOENT)
		rest = strcpy(text, "0 0");
	else if (err)
		return err;
	key_count = strtoull(rest, &rest, 10);
	if (keys)
		*keys = key_count;
	if (expires)
		*expires = strtoull(rest, NULL, 10);
	return 0;
}

ssize_t kcache_config_get(struct kcache *cache, const char *name, char *buf, size_t buf_len)
{
	char text[KCACHE_REPORT_MAX] uninitialized, *rest;
	int err = report_line(cache, KCACHE_REPORT_SETTINGS, name, text, &rest);
	size_t len;

	if (err)
		return err;
	len = strlen(rest);
	if (len >= buf_len)
		return -ENOBUFS;
	memcpy(buf, rest, len + 1);
	return (ssize_t)len;
}

static int check_setting(struct kcache *cache, struct kcache_setting *setting,
			 const char *name, const char *value)
{
	if (file_name(setting->name, name))
		return -ENOENT;
	if (kcache_copy_text(setting->value, sizeof(setting->value), value))
		return -EINVAL;
	return device_call(cache->fd, KCACHE_IOC_CHECK, setting);
}

int kcache_config_check(struct kcache *cache, const char *name, const char *value)
{
	struct kcache_setting setting;

	return check_setting(cache, &setting, name, value);
}

int kcache_config_set(struct kcache *cache, const char *name, const char *value)
{
	struct kcache_setting setting;
	char path[64 + NAME_SIZE];
	struct stat node;
	int err, fd;

	/* This also keeps @name from being a path, and finds out that the cache is gone. */
	err = check_setting(cache, &setting, name, value);
	if (err)
		return err;
	if (fstat(cache->fd, &node))
		return -errno;
	snprintf(path, sizeof(path), "/sys/dev/char/%u:%u/%s",
		 major(node.st_rdev), minor(node.st_rdev), setting.name);
	fd = open(path, O_WRONLY | O_CLOEXEC);
	/* The setting exists, so it is sysfs that is missing. */
	if (fd < 0)
		return errno == ENOENT ? -ENXIO : -errno;
	if (write(fd, setting.value, strlen(setting.value)) < 0)
		err = -errno;
	close(fd);
	return err;
}
