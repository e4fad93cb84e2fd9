#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# shellcheck source=selftests/tap.sh
. tap.sh

expect 'the limiter allows a first call' 0 'allowed, 1 left' rate-limiter alice 2 3600
expect 'and a second' 0 'allowed, 0 left' rate-limiter alice 2 3600
expect 'but no third' 1 'denied, retry in 3?????? ms' rate-limiter alice 2 3600
expect 'a bad limit is an error' 2 "*'2x' is not a whole number*" rate-limiter alice 2x 3600
rate-limiter bob 1 1 >/dev/null
check 'a window ends' eventually sh -c 'rate-limiter bob 1 1 >/dev/null'
allowed=$(for _ in $(seq 20); do rate-limiter crowd 5 3600 & done | grep -c allowed)
equal 'of 20 callers at once, 5 are allowed' 5 "$allowed"

prefork-server 8080 2>log &
eventually wget -qO /dev/null http://127.0.0.1:8080/ready 2>/dev/null
pages=$(for _ in $(seq 16); do wget -qO- http://127.0.0.1:8080/news & done | sort | uniq -c)
expect '16 clients at once get the same page' 0 '* 16 /news, made by worker *[0-9]' echo "$pages"
equal 'which was rendered once' 2 "$(grep -c rendering log)"
finish
