# SPDX-License-Identifier: GPL-2.0
# Guests: make demo and shell, what the runner asks of make, and the runner's own tests.

KERNEL ?= 6.12
VM_PACKAGES := qemu-system-x86 cpio kmod xz-utils lz4 zstd libelf1 binutils bc bison flex libelf-dev

.PHONY: demo shell guest-packages guest-programs
demo:
	@$(VM_RUN) --kernel $(KERNEL) --copy scripts/demo -- ./demo

# The status of the last command typed is no failure of make.
shell:
	@$(VM_RUN) --kernel $(KERNEL) --tty --timeout 86400 -- sh -c 'sh || true'

guest-packages:
	@scripts/need-packages $(sort $(PACKAGES) $(VM_PACKAGES))

# Lists on descriptor 3 what goes into every guest, and the programs that WORDS names.
guest-programs:
	@echo $(LIBKCACHE_SO) $(addprefix $(BIN)/,$(sort $(PROGRAMS) $(filter $(WORDS),$(ALL_PROGRAMS)))) >&3

EXTRA_PROGRAMS += guest-reseed
guest-reseed_SRCS := selftests/vm/reseed.c
guest-reseed_ARCHIVES :=

HOST_TESTS += selftests/vm/runner.sh

GUEST_TESTS += selftests/vm/demo.sh
selftests/vm/demo.sh_COPY := scripts/demo
selftests/vm/demo.sh_KERNELS := 6.12

GUEST_TESTS += selftests/vm/reload.sh
selftests/vm/reload.sh_RUN := --no-load --timeout 1800
selftests/vm/reload.sh_KERNELS := debug
