# SPDX-License-Identifier: MIT
# The module: build/kcache.ko for KDIR, and build/kmod/KERNEL/kcache.ko for each guest kernel.

KDIR ?= /lib/modules/$(shell uname -r)/build
MODULE_SRCS := Kbuild $(wildcard kmod/*.[ch] uapi/linux/*.h)

# $(call kbuild,KDIR,FOLDER,ARGUMENTS). Before Linux 6.13 kbuild writes beside the sources, so it is
# given a folder of links to them. BTF would need pahole and the kernel's own debug information.
kbuild = mkdir -p $2 && find $2 -xtype l -delete && cp -Rsf $(addprefix "$(CURDIR)"/,Kbuild kmod uapi) $2 && \
	$(MAKE) -C $1 M="$(abspath $2)" CONFIG_DEBUG_INFO_BTF_MODULES= $3 modules

# KASAN pads stack frames.
debug_KBUILD := KCACHE_DEBUG=1 KCFLAGS=-Wframe-larger-than=2048
debug-kcov_KBUILD := $(debug_KBUILD) KCACHE_KCOV=1
debug-gcov_KBUILD := $(debug_KBUILD) GCOV_PROFILE=y

$(BUILD)/kmod/%/kcache.ko: $(MODULE_SRCS)
	+$(Q)kernel=$$(selftests/vm/kernel $(firstword $(subst -, ,$*))) && \
		$(call kbuild,"$$kernel/build",$(@D),$($*_KBUILD)) && touch $@

.PHONY: module
module:
	@test -e "$(KDIR)/Makefile" || { \
		echo "There are no kernel headers in $(KDIR), so the module cannot be built."; \
		echo "Install linux-headers-$$(uname -r), or set KDIR. 'make userspace' and 'make demo' need none."; \
		exit 1; } >&2
	+$(Q)$(call kbuild,"$(KDIR)",$(BUILD)/kmod/host)
	$(Q)cp $(BUILD)/kmod/host/kcache.ko $(BUILD)/kcache.ko
