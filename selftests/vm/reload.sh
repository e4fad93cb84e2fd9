#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# 100 rounds of load, fill and unload. The runner looks for warnings and runs kmemleak, which cannot
# see whole pages; so this also watches the kernel's free memory.
. tap.sh

# Small and large values, TTLs that fall due during the unload, and frees that are still under way.
awk 'BEGIN {
	for (i = 0; i < 200; i++)
		printf "set key:%d %0" (i * 37 % 1500 + 1) "d%s\n", i, i, i % 2 ? " --ttl " (i * 5) "ms" : ""
	for (block = "0123456789"; length(block) < 70000;)
		block = block block
	for (i = 0; i < 4; i++)
		print "set large:" i, block
	print "unlink large:0"
}' >fill

rounds() {
	for round in $(seq "$1"); do
		insmod /kcache.ko && kcache pipe <fill >replies || return
		[ "$(grep -cx OK replies)" = 204 ] || return
		[ $((round % 2)) = 0 ] || kcache flush --all --async || return
		rmmod kcache || return
	done
}

# Kernel slabs are left out: KASAN holds freed objects back, and kmemleak covers them.
unused_kb() {
	awk '/^(MemFree|Slab):/ { sum += $2 } /count:/ { sum += $2 * 4 } END { print sum }' /proc/meminfo /proc/zoneinfo
}

check "10 rounds of load, fill and unload" rounds 10
before=$(unused_kb)
check "90 more" rounds 90
sleep 2
lost=$((before - $(unused_kb)))
echo "# $lost KiB fewer are free"
check "the pages come back" test $lost -lt 2048
finish
