# SPDX-License-Identifier: GPL-2.0
# The README's examples, cut out of it and run.

README_DIR := $(BUILD)/readme

# $(call readme_block,LANGUAGE,N): the Nth block of code in that language.
readme_block = awk '/^```/ { inside = $$0 == "```$1" && ++seen == $2; next } inside' README.md

$(README_DIR)/example-c: README.md $(BUILD)/libkcache.a
	$(Q)mkdir -p $(@D)
	$(Q)$(call readme_block,c,1) | $(CC) -Wall -Wextra -Werror -Iuapi -Iuserspace/lib -o $@ \
		-x c - -x none $(BUILD)/libkcache.a -pthread

$(README_DIR)/example.sh: README.md
	$(Q)mkdir -p $(@D)
	$(Q)$(call readme_block,sh,2) >$@

GUEST_TESTS += selftests/readme/examples.sh
selftests/readme/examples.sh_COPY := $(README_DIR)/example-c $(README_DIR)/example.sh
selftests/readme/examples.sh_KERNELS := 6.12
