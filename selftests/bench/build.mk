# SPDX-License-Identifier: GPL-2.0

GUEST_TESTS += selftests/bench/smoke.sh
selftests/bench/smoke.sh_KERNELS := 6.12
selftests/bench/smoke.sh_COPY := userspace/bench/replay-traces $(BENCH_SERVERS)

HOST_TESTS += selftests/bench/render.sh
TEST_PACKAGES += python3
