# SPDX-License-Identifier: GPL-2.0
# The module's functional tests: selftests/TOPIC.c becomes the program test-TOPIC.

MODULE_TOPICS := $(basename $(notdir $(wildcard selftests/*.c)))
$(foreach topic,$(MODULE_TOPICS),$(eval test-$(topic)_SRCS := selftests/$(topic).c))
MODULE_TESTS := $(MODULE_TOPICS:%=test-%) test-abi32
GUEST_TESTS += $(MODULE_TESTS)

TEST_PACKAGES += gcc-multilib
test-abi32_SRCS := selftests/abi.c
test-abi32_CFLAGS := -m32
test-abi32_ARCHIVES :=
test-abi32_LIBS := -static

# The slow ones. The shrinker's interface differs between the kernels that test-host runs on.
test-scenarios_KERNELS := 6.12
test-scenarios_RUN := --count
test-scale_KERNELS := 6.12
test-scale_RUN := --mem 2048
test-host_KERNELS := 6.1 6.12

# A debug guest ends with a long search for leaks, so there the quick ones share a guest.
QUICK_MODULE_TESTS := $(foreach test,$(MODULE_TESTS),$(if $($(test)_KERNELS),,$(test)))
$(foreach test,$(QUICK_MODULE_TESTS),$(eval $(test)_KERNELS := 6.1 6.12 rt))
GUEST_TESTS += selftests/together.sh
selftests/together.sh_KERNELS := debug debug-kcov debug-gcov
selftests/together.sh_ARGS := $(QUICK_MODULE_TESTS)
selftests/together.sh_RUN := --timeout 1200
