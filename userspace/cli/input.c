// SPDX-License-Identifier: MIT
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "input.h"

#define READ_SIZE (64 << 10)

ssize_t read_more(int fd, struct resp_buf *buf)
{
	char *to = resp_buf_reserve(buf, READ_SIZE + 1);
	ssize_t len;

	if (!to)
		return -ENOMEM;
	while ((len = read(fd, to, READ_SIZE)) < 0) {
		if (errno != EAGAIN)
			return -errno;
		poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1);
	}
	buf->len += len;
	return len;
}

int read_all(int fd, struct resp_buf *buf, size_t limit)
{
	ssize_t len;

	while ((len = read_more(fd, buf)) > 0)
		if (buf->len > limit)
			return -EMSGSIZE;
	return (int)len;
}
