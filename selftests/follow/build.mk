# SPDX-License-Identifier: GPL-2.0
# follow and promote, against real servers.

TEST_PACKAGES += redis-tools openssl
EXTRA_PROGRAMS += list-keys fast-clock.so slow-resolver.so
list-keys_SRCS := selftests/follow/list_keys.c
fast-clock.so_SRCS := selftests/follow/fast_clock.c
fast-clock.so_CFLAGS := -fPIC
fast-clock.so_LIBS := -shared
slow-resolver.so_SRCS := selftests/follow/slow_resolver.c
slow-resolver.so_CFLAGS := -fPIC
slow-resolver.so_LIBS := -shared -ldl

FOLLOW_SCRIPTS := $(addprefix selftests/follow/,replica.sh access.sh cluster.sh once.sh)
FOLLOW_TOOLS := selftests/follow/redis.sh /usr/bin/redis-check-rdb /usr/bin/redis-cli $(BIN)/list-keys
GUEST_TESTS += $(FOLLOW_SCRIPTS)
$(foreach script,$(FOLLOW_SCRIPTS),$(eval $(script)_COPY := $(FOLLOW_TOOLS)))
$(foreach script,$(FOLLOW_SCRIPTS),$(eval $(script)_KERNELS := 6.12))
selftests/follow/replica.sh_COPY += $(BIN)/fast-clock.so selftests/follow/late_news
selftests/follow/access.sh_COPY += /usr/bin/openssl $(BIN)/slow-resolver.so

# The same tests against the newest Redis and Valkey. A guest finds that program's libraries by its path.
$(foreach script,$(FOLLOW_SCRIPTS),$(eval $(script)_SHARE := $(OTHER_SERVER))$(eval $(script)_ARGS := $(OTHER_SERVER)))
.PHONY: test-servers
test-servers:
	@selftests/follow/test-servers redis-server valkey-server

# Instructions that each verb takes.
.PHONY: follow-timing
follow-timing: $(FOLLOW_TOOLS)
	@scripts/need-packages e2fsprogs
	@/sbin/mkfs.ext4 -q -F -E lazy_itable_init=0,lazy_journal_init=0 $(BUILD)/timing.img 1G >/dev/null
	@$(VM_RUN) --count --mem 2048 --timeout 1800 --disk $(BUILD)/timing.img \
		$(addprefix --copy ,$^ selftests/follow/timing) -- ./timing
	@rm $(BUILD)/timing.img
