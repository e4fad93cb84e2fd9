# SPDX-License-Identifier: GPL-2.0

PROGRAMS += guest-reseed
guest-reseed_SRCS := selftests/vm/reseed.c
guest-reseed_ARCHIVES :=

HOST_TESTS += selftests/vm/runner.sh
