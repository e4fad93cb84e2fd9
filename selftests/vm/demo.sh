#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The demo shows what its titles say.
. tap.sh

./demo >output
equal "the demo runs" 0 $?
equal "the shared key is read, and survives eviction" 2 "$(grep -cx 'hello from another process' output)"
for line in '(a miss: exit status 1)' hz:100 maxmemory_policy:allkeys-lru '(evicted)'; do
	check "it shows $line" grep -qxF "$line" output
done
check "the peak is under the limit" test "$(sed -n 's/^stats.used_memory_peak://p' output)" -le 8388608
finish
