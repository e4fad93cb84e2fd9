# SPDX-License-Identifier: MIT
# What the programs share. It is an archive, so each takes only the files that it calls.

libcommon_SRCS := $(wildcard userspace/common/*.c)
$(eval $(call objects,libcommon))

$(LIBCOMMON): $(libcommon_OBJS)
