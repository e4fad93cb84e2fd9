# SPDX-License-Identifier: GPL-2.0
# dump, restore and journal. Real servers check the files, with the tools of the follower's tests.

EXTRA_PROGRAMS += slow-disk.so
slow-disk.so_SRCS := selftests/persist/slow_disk.c
slow-disk.so_CFLAGS := -fPIC
slow-disk.so_LIBS := -shared

PERSIST_SCRIPTS := $(addprefix selftests/persist/,files.sh journal.sh)
GUEST_TESTS += $(PERSIST_SCRIPTS) test-journal-kills
$(foreach script,$(PERSIST_SCRIPTS),$(eval $(script)_COPY := $(FOLLOW_TOOLS)))
$(foreach script,$(PERSIST_SCRIPTS),$(eval $(script)_KERNELS := 6.12))
selftests/persist/files.sh_COPY += selftests/persist/1.1.0
selftests/persist/journal.sh_COPY += $(BIN)/slow-disk.so selftests/persist/1.1.0
test-journal-kills_SRCS := selftests/persist/journal_kills.c selftests/module/common.c
test-journal-kills_KERNELS := 6.12
test-journal-kills_RUN := --count

GUEST_TESTS += test-journal-size test-file-damage
test-journal-size_SRCS := selftests/persist/journal_size.c selftests/module/common.c
test-journal-size_KERNELS := 6.12
test-journal-size_RUN := --count
test-file-damage_SRCS := selftests/persist/damage.c selftests/module/common.c userspace/cli/input.c \
	$(addprefix userspace/cli/persist/,aof.c frame.c image.c manifest.c replay.c)
test-file-damage_KERNELS := 6.12

# Each writer goes flat out for 15 s.
.PHONY: test-journal-growth
test-journal-growth:
	@$(VM_RUN) --count --timeout 3000 -- env WRITING_MS=15000 test-journal-size -f flat_out
