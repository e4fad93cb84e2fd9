# SPDX-License-Identifier: MIT
# The follower is a program of its own, so that kcache starts without OpenSSL and links statically.

FOLLOW_VERBS := userspace/follow/verbs.c
FOLLOW_LAUNCHER := userspace/follow/launch.c

kcache_SRCS += $(FOLLOW_VERBS) $(FOLLOW_LAUNCHER)
INSTALLED += kcache-follow
kcache-follow_SRCS := $(filter-out $(FOLLOW_LAUNCHER),$(wildcard userspace/follow/*.c))
kcache-follow_LIBS := -lssl -lcrypto
fuzz-follow_SRCS += userspace/follow/address.c userspace/follow/cluster.c
PACKAGES += libssl-dev
