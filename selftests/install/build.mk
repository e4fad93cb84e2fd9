# SPDX-License-Identifier: GPL-2.0
# Installation, and other kernels and machines. The two targets need root and are too slow for CI.

HOST_TESTS += selftests/install/files.sh
selftests/install/files.sh_COPY = userspace

.PHONY: test-install test-newest
test-install:
	@scripts/need-packages $(sort $(VM_PACKAGES)) mmdebstrap lintian e2fsprogs git
	@selftests/install/run $(STEPS)

test-newest:
	@scripts/need-packages mmdebstrap
	selftests/install/make-newest $(sort $(PACKAGES)) -- userspace
	selftests/install/make-newest -- module $(call newest_kdir,arm64) $(STRICT_KBUILD)
	selftests/install/make-newest libc6-dev-arm64-cross $(addsuffix :arm64,$(filter %-dev,$(sort $(PACKAGES)))) \
		-- userspace CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar
	@$(MAKE) test KERNELS=newest

STRICT_KBUILD := W=1 KCFLAGS=-Werror
# The make in the chroot expands it.
newest_kdir = KDIR='$$(wildcard /usr/src/linux-headers-*-$1)'

$(BUILD)/kmod/newest/kcache.ko: Kbuild $(wildcard kmod/*.[ch] uapi/linux/*.h)
	@mkdir -p $(@D)
	$(Q)RESULT=$@ selftests/install/make-newest -- module $(call newest_kdir,amd64) $(STRICT_KBUILD)
