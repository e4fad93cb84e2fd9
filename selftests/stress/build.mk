# SPDX-License-Identifier: GPL-2.0
# Tests of the module's promises under random sequences, races, faults and kills: docs/reliability.md.

STRESS_TESTS := $(addprefix stress-,model races order faults buffers kills lifecycle limits pressure kcov \
	model-txn order-txn faults-txn)
$(foreach test,$(STRESS_TESTS) stress-scale, \
	$(eval $(test)_SRCS := $(test:stress-%=selftests/stress/%.c) selftests/stress/sealed.c selftests/module/common.c))
GUEST_TESTS += $(STRESS_TESTS) stress-model32
EXTRA_PROGRAMS += stress-scale

stress-model_SRCS += selftests/stress/oracle.c selftests/stress/predict.c
stress-kcov_SRCS += selftests/stress/steps.c
stress-order_SRCS += selftests/stress/history.c
stress-faults_KERNELS := debug
stress-faults-txn_KERNELS := debug
stress-model-txn_KERNELS := 6.12
stress-order-txn_KERNELS := 6.12
stress-buffers_KERNELS := 6.1 6.12 rt
stress-kills_KERNELS := 6.12 rt
stress-kcov_KERNELS := debug
stress-kcov_RUN := --kernel debug-kcov
stress-kills_RUN := --mem 1024
stress-pressure_KERNELS := 6.1 6.12
stress-pressure_RUN := --mem 256
stress-limits_KERNELS := 6.12
# The kernel allows a thread for each 128 KiB.
stress-limits_RUN := --mem 1024

stress-model32_SRCS := $(stress-model_SRCS)
$(foreach test,model races kills lifecycle,$(eval stress-$(test)_SRCS += selftests/stress/mapped.c))
stress-model32_CFLAGS := -m32
stress-model32_LIBS := -static
stress-model32_ARCHIVES :=
stress-model32_KERNELS := 6.12
TEST_PACKAGES += gcc-multilib

# The module's debug build in an ordinary kernel: its delays and checks at twenty times the debug kernel's pace.
CHECKED_MODULE := $(BUILD)/kmod/checked/kcache.ko
$(CHECKED_MODULE): $(MODULE_SRCS)
	+$(Q)kernel=$$(selftests/vm/kernel 6.12) && scripts/kbuild "$$kernel/build" $(@D) -s KCACHE_DEBUG=1 && touch $@

define checked_test
GUEST_TESTS += $1-checked
$1-checked_SRCS := $($1_SRCS)
$1-checked_COPY := $(CHECKED_MODULE)
$1-checked_RUN := --module $(CHECKED_MODULE)
$1-checked_KERNELS := 6.12
endef
$(foreach test,model races order model-txn order-txn,$(eval $(call checked_test,stress-$(test))))
# Without the delays, another CPU rarely sees a swap half done.
$(eval $(call checked_test,test-commit))
test-commit-checked_RUN += --param debug_delay=300

# The static analyser uses up any budget of steps on these, and the default takes it minutes.
$(foreach test,$(STRESS_TESTS) stress-scale,$(BUILD)/obj/$(test)/%.tidy): private PROJECT_CFLAGS += \
	-Xclang -analyzer-config -Xclang max-nodes=15000

SOAK_MINUTES ?= 30
SOAK_KERNEL ?= debug
SEED ?= $(shell date +%s)
SOAK_PROGRAMS := $(filter-out stress-kcov stress-limits stress-pressure,$(STRESS_TESTS)) stress-model32

.PHONY: soak soak-module soak-checked soak-rt soak-kcov soak-pressure soak-scale coverage
soak: soak-module soak-checked soak-rt soak-kcov soak-pressure soak-scale fuzz

# $(call soak_on,KERNEL,MINUTES,PROGRAMS)
soak_on = $(VM_RUN) --kernel $1 --mem 1024 --timeout $$(($2 * 60 + 1800)) --copy selftests/stress/soak -- \
	./soak $2 $(SEED) $3

soak-module:
	$(Q)$(call soak_on,$(SOAK_KERNEL),$(SOAK_MINUTES),$(SOAK_PROGRAMS))

soak-checked: $(CHECKED_MODULE)
	$(Q)$(call soak_on,6.12 --module $<,10,$(filter-out stress-faults%,$(SOAK_PROGRAMS)))

soak-rt:
	$(Q)$(call soak_on,rt,5,$(filter-out stress-faults%,$(SOAK_PROGRAMS)))

soak-kcov:
	$(Q)$(VM_RUN) --kernel debug-kcov --timeout $$(($(FUZZ_SECONDS) + 600)) -- \
		env STRESS_SEED=$(SEED) STRESS_SECONDS=$(FUZZ_SECONDS) stress-kcov

soak-pressure:
	$(Q)$(VM_RUN) --mem 256 --timeout 1800 -- env STRESS_SEED=$(SEED) STRESS_SECONDS=600 stress-pressure

soak-scale:
	$(Q)$(VM_RUN) --count --mem 1024 --param total_memory_percent=90 --timeout 3600 -- stress-scale

# Few enough to take minutes on the debug kernel. The other tests could only add to their lines.
COVERING_TESTS := test-abi test-caches stress-model stress-races stress-faults stress-lifecycle \
	test-commit stress-faults-txn

coverage:
	$(Q)rm -rf $(BUILD)/coverage
	$(Q)$(foreach test,$(COVERING_TESTS),selftests/stress/coverage run $(test) $($(test)_RUN) &&) \
		selftests/stress/coverage report
