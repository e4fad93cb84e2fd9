# SPDX-License-Identifier: MIT
# The verbs dump, restore and journal.

kcache_SRCS += $(wildcard userspace/persist/*.c)
fuzz-aof_SRCS += userspace/persist/aof.c userspace/persist/replay.c
PACKAGES += libxxhash-dev
