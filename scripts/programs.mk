# SPDX-License-Identifier: MIT
# Turns the declarations of the build.mk files into programs.

PROGRAMS := $(sort $(PROGRAMS) $(INSTALLED))
TEST_PROGRAMS := $(foreach test,$(GUEST_TESTS) $(HOST_TESTS),$(if $($(test)_SRCS),$(test)))
ALL_PROGRAMS := $(sort $(PROGRAMS) $(EXTRA_PROGRAMS) $(TEST_PROGRAMS))
HARNESS := $(BUILD)/include/kselftest_harness.h

define program
$1_ARCHIVES ?= $(LIBCOMMON) $(LIBKCACHE)
$(call objects,$1)
$(BIN)/$1: $$($1_OBJS) $$($1_ARCHIVES)
	$$(call say,LD,$$@)
	@mkdir -p $$(@D)
	$(Q)$$($1_CC) -pthread $$(CFLAGS) $$($1_CFLAGS) $$(LDFLAGS) -o $$@ $$($1_OBJS) $$($1_ARCHIVES) $$($1_LIBS)
ifneq ($$(filter $1,$(TEST_PROGRAMS))$$(filter selftests/%,$$($1_SRCS)),)
$1_CFLAGS += -Iselftests -isystem $(BUILD)/include
$$($1_OBJS): | $(HARNESS)
endif
endef
$(foreach name,$(ALL_PROGRAMS),$(eval $(call program,$(name))))

$(HARNESS):
	@mkdir -p $(@D)
	$(Q)source=$$(selftests/vm/kernel source) && \
		cp "$$source"/tools/testing/selftests/kselftest.h "$$source"/tools/testing/selftests/$(@F) $(@D)

.PHONY: userspace
userspace: $(LIBRARIES) $(PROGRAMS:%=$(BIN)/%)
