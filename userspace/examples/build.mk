# SPDX-License-Identifier: MIT

EXTRA_PROGRAMS += prefork-server rate-limiter
prefork-server_SRCS := userspace/examples/prefork-server.c
rate-limiter_SRCS := userspace/examples/rate-limiter.c
prefork-server_ARCHIVES = $(LIBKCACHE)
rate-limiter_ARCHIVES = $(LIBKCACHE)
