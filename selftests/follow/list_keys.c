// SPDX-License-Identifier: GPL-2.0
/* list-keys CACHE DB prints "xKEY xVALUE DEADLINE" for each key, in hex and Unix ms or -1. */
#include <err.h>
#include <errno.h>
#include <kcache.h>
#include <stdio.h>
#include <stdlib.h>

static void print_hex(const unsigned char *bytes, size_t len)
{
	putchar('x');
	for (size_t i = 0; i < len; i++) {
		putchar_unlocked("0123456789abcdef"[bytes[i] >> 4]);
		putchar_unlocked("0123456789abcdef"[bytes[i] & 15]);
	}
	putchar(' ');
}

static int print_key(const void *key, size_t key_len, void *cache)
{
	struct kcache_op op;
	void *value;
	int len;

	kcache_prep(cache, &op, KCACHE_OP_GET, key, key_len);
	op.flags = KCACHE_F_ABSTIME;
	len = kcache_exec_alloc(cache, &op, &value);
	if (len < 0)
		return len == -ENOENT ? 0 : len;
	print_hex(key, key_len);
	print_hex(value, len);
	printf("%lld\n", op.reply.ttl_ms == KCACHE_NO_TTL ? -1 : op.reply.ttl_ms);
	free(value);
	return 0;
}

int main(int argc, char **argv)
{
	struct kcache *cache;
	int result;

	if (argc != 3)
		errx(2, "usage: list-keys CACHE DB");
	result = kcache_open(argv[1], KCACHE_OPTIONS(.db = atoi(argv[2])), &cache) ?:
		 kcache_scan(cache, NULL, 0, print_key, cache);
	if (result)
		errx(2, "%s", kcache_strerror(result));
	return 0;
}
