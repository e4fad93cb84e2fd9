#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=dash
# Moving in from a server, both ways: kcache follow --once, and kcache restore of its folder.
. tap.sh
. ./redis.sh

mirrors_all() {
	mirrors 7000 0 && mirrors 7000 1 && mirrors 7000 2 && mirrors 7000 15
}

expect 'it does not wait for a server' 2 '*cannot connect*refused' kcache follow --once redis://localhost:7000
expect 'nor take the options of a follower that stays' 2 '*--once excludes*' \
	kcache follow --once --invalidate-only redis://localhost:7000

start_redis 7000 --appendonly yes
{
	random_writes 1 800 3
	for db in 0 1 2 15; do echo select $db; fill 3; done
	printf '%s\n' 'select 0' 'set empty ""' 'setrange long 70000 x' 'expire long 9999'
	# Commands that only later servers have.
	printf '%s\n' 'mset a 1 b 2 c 3 d 4' 'set a 5 ifeq 1' 'delifeq b 2' 'delex c ifeq 3' 'delex key1' \
		'msetex 2 e 1 f 2 ex 9999' 'increx d byint 2 ex 9999'
	printf '%s\n' 'function load "#!lua name=f\nredis.register_function(\"f\", function() end)"'
} | feed 7000
expect "a folder that the server wrote with its defaults restores" 0 '' kcache restore 7000/appendonlydir
check 'with the same strings and deadlines' mirrors_all
on 7000 config set aof-use-rdb-preamble no >/dev/null
on 7000 bgrewriteaof >/dev/null
eventually [ ! -e 7000/appendonlydir/appendonly.aof.1.base.rdb ]
random_writes 2 300 3 | feed 7000
kcache flush --all
expect 'so does one that it has rewritten' 0 '' kcache restore 7000/appendonlydir
check 'with the same strings and deadlines' mirrors_all

on 7000 hset hash a b >/dev/null
kcache flush --all
kcache set hash mine && kcache set other mine
kcache config set ttl_jitter 50
expect '--once copies and exits' 0 '*skipped 1 of other types*database 15 of*' kcache follow --once redis://localhost:7000
kcache config set ttl_jitter 0
equal "the cache's own keys stay" 'mine mine' "$(kcache get hash) $(kcache get other)"
kcache del hash other >/dev/null
check 'every database has the same strings and deadlines' mirrors_all
equal 'the cache is still a primary' primary "$(cat /sys/class/kcache/default/role)"

kcache dump dump
start_redis 7001 --databases 17
expect 'the server loads a dump' 0 '*errors: 0,*' on 7001 --pipe <dump
check 'with equal keys' mirrors 7001 15
expect 'databases that a cache lacks are mentioned' 0 '*more than the 16 databases*' kcache follow --once redis://localhost:7001

kcache flush --all
kcache -n 3 follow --once redis://localhost:7000/15 --prefix key1 2>/dev/null
equal 'a database and a prefix may be named' 'key1 1' "$(kcache -n 3 scan) $(counter keys)"

on 7000 acl setuser untracked on nopass '~*' +@all '-client|tracking' >/dev/null
expect 'it does without tracking, and says so' 0 '*may be missed*' kcache follow --once redis://untracked@localhost:7000/0
check 'with equal keys' mirrors 7000

fill 400 big 2000 | feed 7000
kcache flush --all
kcache config set maxmemory_policy noeviction
kcache config set maxmemory 500kb
expect 'keys that do not fit are an error' 2 '*do not fit*' kcache follow --once redis://localhost:7000
check 'that leaves the cache usable' kcache flush
kcache config set maxmemory_policy allkeys-lru
expect 'so are keys that the cache evicts again' 2 '*do not fit*evicted [1-9]*' kcache follow --once redis://localhost:7000
kcache flush --all
kcache config set maxmemory_policy disposable-lru
fill 400 page 2000 | sed 's/$/ --disposable/' | kcache pipe >/dev/null
evicted=$(counter evicted_keys)
expect 'evicting other keys is no loss' 0 '*of other types' kcache follow --once redis://localhost:7000/0 --prefix big1
equal 'and makes room' '111 1' "$(kcache scan big | wc -l) $(($(counter evicted_keys) > evicted))"

# In files of 20, as a check stops after that many mistakes.
on 7000 config get '*' | awk 'NR % 2 { print $0, 1 > ("settings." int(NR / 40)) }'
for file in settings.*; do kcache config check "$file"; done >judged 2>&1
check "the server's settings are called Redis's" [ "$(grep -c 'is a Redis setting' judged)" -gt 150 ]
equal 'and none is unknown' '' "$(grep 'unknown setting' judged)"

finish
