# SPDX-License-Identifier: GPL-2.0
# follow, promote, dump, restore and journal, against real servers.

TEST_PACKAGES += redis-tools openssl
FOLLOW_PRELOADS := slow-disk.so fast-clock.so
EXTRA_PROGRAMS += list-keys $(FOLLOW_PRELOADS)
list-keys_SRCS := selftests/follow/list_keys.c
slow-disk.so_SRCS := selftests/follow/slow_disk.c
fast-clock.so_SRCS := selftests/follow/fast_clock.c
$(foreach name,$(FOLLOW_PRELOADS),$(eval $(name)_CFLAGS := -fPIC)$(eval $(name)_LIBS := -shared))

FOLLOW_SCRIPTS := $(addprefix selftests/follow/,replica.sh access.sh cluster.sh files.sh journal.sh)
FOLLOW_TOOLS := selftests/follow/redis.sh /usr/bin/redis-check-rdb /usr/bin/redis-cli $(BIN)/list-keys
GUEST_TESTS += $(FOLLOW_SCRIPTS) test-journal-kills
$(foreach script,$(FOLLOW_SCRIPTS),$(eval $(script)_COPY := $(FOLLOW_TOOLS)))
$(foreach script,$(FOLLOW_SCRIPTS),$(eval $(script)_KERNELS := 6.12))
selftests/follow/replica.sh_COPY += $(BIN)/fast-clock.so
selftests/follow/access.sh_COPY += /usr/bin/openssl
selftests/follow/journal.sh_COPY += $(BIN)/slow-disk.so
test-journal-kills_SRCS := selftests/follow/journal_kills.c
test-journal-kills_KERNELS := 6.12
test-journal-kills_RUN := --count

# Instructions that each verb takes.
.PHONY: follow-timing
follow-timing: $(FOLLOW_TOOLS)
	@$(VM_RUN) --count --mem 2048 --timeout 1200 $(addprefix --copy ,$^ selftests/follow/timing) -- ./timing
