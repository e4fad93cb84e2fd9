# SPDX-License-Identifier: GPL-2.0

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
