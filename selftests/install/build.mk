# SPDX-License-Identifier: GPL-2.0
# Installation, and other kernels and machines. The targets need root and are too slow for CI.

HOST_TESTS += selftests/install/files.sh
selftests/install/files.sh_COPY = userspace

MAKE_NEWEST := selftests/install/make-newest

.PHONY: test-install test-newest newest-modules
test-install:
	@scripts/need-packages $(sort $(VM_PACKAGES)) mmdebstrap lintian e2fsprogs git
	@selftests/install/run $(STEPS)

test-newest:
	@scripts/need-packages mmdebstrap
	$(MAKE_NEWEST) $(sort $(PACKAGES)) -- userspace
	$(MAKE_NEWEST) libc6-dev-arm64-cross $(addsuffix :arm64,$(filter %-dev,$(sort $(PACKAGES)))) \
		-- userspace CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar
	@$(MAKE) newest-modules
	@$(MAKE) test KERNELS=newest

NEWEST_MODULES := $(BUILD)/kmod/newest/kcache.ko $(BUILD)/kmod/arm64/kcache.ko
newest-modules: $(NEWEST_MODULES)

# The make in the chroot expands KDIR.
$(NEWEST_MODULES): $(BUILD)/kmod/%/kcache.ko: $(MODULE_SRCS)
	$(call say,KBUILD,$@)
	@mkdir -p $(@D)
	$(Q)RESULT=$@ $(MAKE_NEWEST) -- module W=1 KCFLAGS=-Werror \
		KDIR='$$(wildcard /usr/src/linux-headers-*-$(*:newest=amd64))'
