// SPDX-License-Identifier: MIT
/* Checked copies of what callers pass in and get back. */
#include <stdlib.h>

#include "internal.h"

int kcache_copy_options(void *known, size_t known_size, const void *options)
{
	const unsigned char *bytes = options;
	size_t size;

	memset(known, 0, known_size);
	if (!options)
		return 0;
	size = *(const size_t *)options;
	if (size < sizeof(size))
		return -EINVAL;
	for (size_t i = known_size; i < size; i++)
		if (bytes[i])
			return -E2BIG;
	memcpy(known, options, size < known_size ? size : known_size);
	return 0;
}

int kcache_copy_text(char *field, size_t field_size, const char *text)
{
	size_t len = text ? strnlen(text, field_size) : 0;

	if (len == field_size)
		return -ENAMETOOLONG;
	memset(field, 0, field_size);
	if (len)
		memcpy(field, text, len);
	return 0;
}

void *kcache_dup_value(const void *bytes, size_t len)
{
	char *copy = malloc(len + 1);

	if (copy) {
		memcpy(copy, bytes, len);
		copy[len] = '\0';
	}
	return copy;
}
