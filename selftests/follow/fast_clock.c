// SPDX-License-Identifier: GPL-2.0
/* Preloaded, this puts Redis's clock an hour ahead. */
#include <sys/time.h>
#include <time.h>

int gettimeofday(struct timeval *restrict tv, void *restrict tz __attribute__((unused)))
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	*tv = (struct timeval){ now.tv_sec + 3600, now.tv_nsec / 1000 };
	return 0;
}
