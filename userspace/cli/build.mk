# SPDX-License-Identifier: MIT

INSTALLED += kcache
PACKAGES += nettle-dev libxxhash-dev
kcache_SRCS := $(wildcard userspace/cli/*.c userspace/cli/*/*.c)
# Only `kcache run` hashes, but every verb would pay for loading the shared library.
kcache_LIBS += -l:libnettle.a

# This unrolls XXH3, with which a journal hashes each large value, and makes that a third cheaper.
%/persist/output.o: kcache_CFLAGS += -O3

# For containers. Its own account.c takes the place of the archive's.
EXTRA_PROGRAMS += kcache-static
kcache-static_SRCS = $(kcache_SRCS) userspace/util/account.c
kcache-static_CFLAGS = $(kcache_CFLAGS) -DKCACHE_STATIC
kcache-static_LIBS = -static $(kcache_LIBS)

fuzz-aof_SRCS += $(addprefix userspace/cli/persist/,aof.c frame.c replay.c)
fuzz-conf_SRCS += $(addprefix userspace/cli/,config/conf_file.c input.c words.c)
fuzz-pipe-line_SRCS += $(addprefix userspace/cli/,answer.c input.c keys.c large_value.c operation.c values.c words.c)
