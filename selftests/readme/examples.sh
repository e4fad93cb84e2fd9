#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
. tap.sh

expect "the C example prints what it stored" 0 Ada ./example-c
equal "another process sees its key" Ada "$(kcache get user:1)"

mkdir -p /usr
expect "the shell example greets, and measures /usr" 0 'hello*/usr' sh -e example.sh
first=$(sh -e example.sh)
head -c 20000000 /dev/zero >/usr/growth
equal "a later run gives the stored answer" "$first" "$(sh -e example.sh)"
check "though the true one has changed" [ "$first" != "hello$(du -sh /usr)" ]
finish
