// SPDX-License-Identifier: MIT
/* Walking the keys of a database. */
#include <stdlib.h>

#include "internal.h"

#define SCAN_PAGE_BYTES	(64 << 10)
#define SCAN_PAGE_KEYS	1024

int kcache_scan_page(const void *page, size_t len, kcache_key_fn *visit, void *arg)
{
	const char *next = page;

	while (len) {
		uint16_t key_len;
		int stop;

		if (len < sizeof(key_len))
			return -EINVAL;
		memcpy(&key_len, next, sizeof(key_len));
		next += sizeof(key_len);
		len -= sizeof(key_len);
		if (len < key_len)
			return -EINVAL;
		stop = visit(next, key_len, arg);
		if (stop)
			return stop;
		next += key_len;
		len -= key_len;
	}
	return 0;
}

int kcache_scan(struct kcache *cache, const void *prefix, size_t prefix_len,
		kcache_key_fn *visit, void *arg)
{
	void *page = malloc(SCAN_PAGE_BYTES);
	struct kcache_op op;
	int ret;

	if (!page)
		return -ENOMEM;
	op_prep(cache, &op, KCACHE_OP_SCAN, prefix, prefix_len);
	kcache_op_buf(&op, page, SCAN_PAGE_BYTES);
	op.scan.count = SCAN_PAGE_KEYS;
	do {
		ret = op_run(cache, &op);
		if (ret < 0)
			break;
		ret = kcache_scan_page(page, (size_t)ret, visit, arg);
		op.scan.cursor = op.reply.cursor;
	} while (!ret && op.scan.cursor);
	free(page);
	return ret;
}
