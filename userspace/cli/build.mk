# SPDX-License-Identifier: MIT

INSTALLED += kcache
kcache_SRCS += $(wildcard userspace/cli/*.c)
