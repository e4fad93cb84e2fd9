/* SPDX-License-Identifier: MIT */
/* The keys that a file ends with. Each call returns EXIT_DONE or fails. */
#ifndef PERSIST_IMAGE_H
#define PERSIST_IMAGE_H

#include "replay.h"

struct image {
	const char *path;
	void *data;
	size_t len;
	struct replay replay;
	int64_t read_at;	/* in Unix milliseconds; keys that were dead by then are left out */
	uint64_t keys;
};

/* Read and check the whole file. Free @image whatever the result. */
int image_read(struct image *image, int fd, const char *path);
void image_free(struct image *image);
/* Write each key to @cache, whose other keys stay. */
int image_store(const struct image *image, struct kcache *cache);
int image_count_missing(const struct image *image, struct kcache *cache, uint64_t *missing);

#endif
