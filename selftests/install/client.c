// SPDX-License-Identifier: GPL-2.0
/* A program from outside the tree, built against the installed library. */
#include <kcache.h>
#include <stdio.h>

int main(void)
{
	struct kcache *cache;
	char value[8];
	ssize_t length;

	if (kcache_open(NULL, NULL, &cache) || kcache_set(cache, "k", 1, "linked", 6, KCACHE_NO_TTL))
		return 1;
	length = kcache_get(cache, "k", 1, value, sizeof(value));
	kcache_close(cache);
	return length < 0 || printf("%.*s\n", (int)length, value) < 0;
}
