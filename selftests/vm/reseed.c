// SPDX-License-Identifier: GPL-2.0
/* Guests that resume from one saved boot would all draw the same random numbers. */
#include <err.h>
#include <fcntl.h>
#include <linux/random.h>
#include <sys/ioctl.h>

int main(void)
{
	if (ioctl(open("/dev/urandom", O_RDONLY), RNDRESEEDCRNG))
		err(1, "RNDRESEEDCRNG");
	return 0;
}
