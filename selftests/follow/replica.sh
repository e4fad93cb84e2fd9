#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=dash
# kcache follow and promote, with one primary.
. tap.sh
. ./redis.sh

role() {
	cat /sys/class/kcache/default/role
}

# The first load

kcache set leftover 1
kcache config set ttl_jitter 50
start_follower redis://localhost:7000 --max-stale 1h
check 'it retries while there is no primary' eventually logged 'cannot connect.*refused.*trying again'
check 'reads fail before the first load' is_stale
equal 'the cache is a replica' replica "$(role)"
expect 'a second follower is refused' 2 '*already has a follower' kcache follow redis://localhost:7000

kill -STOP $follower
start_redis 7000 --bind 127.0.0.1
random_writes 1 1000 | feed 7000
printf '%s\n' 'hset hash a b' 'rpush list a' "set $(printf %05000d 0) long" 'set "" ""' | feed 7000
kill -CONT $follower
check 'other types are counted' eventually logged 'skipped 2 of other types'
check 'a key that is too long is reported' eventually logged 'skipped 1 keys that are longer'
on 7000 del "$(printf %05000d 0)" >/dev/null
check 'the load has every key and deadline, and no other' eventually mirrors 7000
expect 'others cannot write' 2 '*read-only replica*' kcache set a b
kcache config set ttl_jitter 0

# Keeping up

random_writes 2 2000 | feed 7000
check 'equal after random writes' eventually mirrors 7000

head -c 3000000 /dev/urandom >large
on 7000 -x set big <large >/dev/null
has_large() { kcache get big | cmp -s - large; }
check 'a large value arrives' eventually has_large
printf '%s\n' 'del big' 'sadd big member' | feed 7000
check 'a key that changes type goes' eventually lacks big

on 7000 set far away pxat 9000000000000000000 >/dev/null
check 'the latest deadline that Redis takes is no error' eventually holds far away
on 7000 del far >/dev/null

{ echo multi; echo client kill type normal skipme yes; random_writes 3 500 | grep -v 'multi\|exec'; echo exec; } | feed 7000
check 'equal after writes behind a cut link' eventually mirrors 7000
check 'the cut is reported' logged 'lost localhost:7000'

{ fill 1500; echo set steady yes; } | feed 7000
eventually holds steady yes
on 7000 save >/dev/null
random_writes 4 500 | feed 7000
(while [ ! -e enough ]; do echo get steady; usleep 2000; done | kcache pipe | uniq >seen) &
reader=$!
kill_redis 7000
start_redis 7000
random_writes 5 500 | feed 7000
check 'equal after a restart that lost writes' eventually mirrors 7000
touch enough
wait $reader
equal 'a reader saw no gap in the reload' yes "$(cat seen)"

{ echo flushall; fill 20; echo select 1; fill 10 other; } | feed 7000
check 'equal after a flush' eventually mirrors 7000
on 7000 swapdb 0 1 >/dev/null
check 'equal after SWAPDB, which tracking does not report' eventually mirrors 7000

printf '%s\n' 'config set maxmemory 1' 'client kill type normal skipme yes' 'del other1' | feed 7000
check 'a full primary can be followed' eventually mirrors 7000
on 7000 config set maxmemory 0 >/dev/null

# The primary's memory

stat_of() { on 7000 info | sed -n "s/^$1:\([0-9]*\).*/\1/p"; }
{ echo flushall; fill 1500; } | feed 7000
eventually counts keys 1500
kill -STOP $follower
fill 120 | sed 's/^set \([^ ]*\).*/setrange \1 200000 x/' | feed 7000
on 7000 config set maxmemory-policy allkeys-lru maxmemory $(($(stat_of used_memory) + 3000000)) >/dev/null
on 7000 set last 1 >/dev/null
kill -CONT $follower
has_grown() { [ "$(counter used_memory_dataset)" -gt 24000000 ] || [ "$(stat_of evicted_keys)" != 0 ]; }
check 'a burst of large values after many small ones arrives' eventually has_grown
equal 'and its replies make the primary evict nothing' 0 "$(stat_of evicted_keys)"
printf '%s\n' 'config set maxmemory 0' flushall | feed 7000
for len in 1023 1024 1025 65535 65536 65537; do echo "setrange edge$len $((len - 1)) x"; done | feed 7000
check 'values at the edges of a range arrive whole' eventually mirrors 7000
printf '%s\n' 'config resetstat' 'set edge1024 ""' | feed 7000
check 'so does an empty one' eventually holds edge1024 ''
equal 'without a GET, by which time it could be large' '' "$(on 7000 info commandstats | grep cmdstat_get:)"

# Promotion

on 7000 debug set-active-expire 0 >/dev/null
printf '%s\n' flushall 'set lasting yes' | feed 7000
# On a slow machine they may die on the way, and are then written again.
has_dying() { counts keys 101 || ! { fill 100 | sed 's/$/ px 3000 nx/' | feed 7000; }; }
check 'the dying keys are copied' eventually has_dying
kill_redis 7000
expired=$(counter expired_keys)
sleep 3
equal 'a replica keeps dead keys' "101 $expired" "$(counter keys) $(counter expired_keys)"
equal 'but serves none' lasting "$(kcache scan)"
kcache promote
equal 'nor does the promoted cache' '100 (nil)' "$(fill 100 | sed 's/set \([^ ]*\).*/get \1/' | kcache pipe | uniq -c | xargs)"
check 'expiry resumes' eventually counts keys 1
wait $follower
equal 'the follower exits' '0 primary' "$? $(role)"
check 'the promoted cache takes writes' kcache set a b
kcache flush

# Freshness

start_redis 7000
on 7000 set a 1 >/dev/null
start_follower redis://127.0.0.1:7000 --max-stale 1s
check 'a new follower loads' eventually holds a 1
kill -STOP "$(cat 7000/pid)"
sleep 1
check 'reads fail --max-stale after the link hangs' is_stale
kill -CONT "$(cat 7000/pid)"
check 'and work again after it' eventually holds a 1
on 7000 replicaof 127.0.0.1 7001 >/dev/null
check 'a demoted primary is not believed' eventually logged 'is a replica'
check 'so reads fail' eventually is_stale
on 7000 replicaof no one >/dev/null
check 'until it is a primary again' eventually holds a 1
kill -9 $follower
sleep 1
check 'reads fail --max-stale after the follower dies' is_stale

start_follower redis://127.0.0.1:7000 --max-stale off
eventually holds a 1
kill -9 $follower
sleep 1.1
check 'with --max-stale off they go on' holds a 1
stop_follower

nc -l -p 7003 -e ./late_news &
start_follower redis://127.0.0.1:7003 --invalidate-only --max-stale 1h
eventually [ -e stalled ]
check 'two pings, which may both overtake the news of a write, vouch for nothing' is_stale
touch go
check 'the third does' eventually lacks key
stop_follower

LD_PRELOAD=./fast-clock.so spawn_redis 7002
eventually answers 7002
on 7002 set a 1 ex 1000 >/dev/null
check "a primary's clock is an hour ahead" [ "$(on 7002 expiretime a)" -gt $(($(date +%s) + 3600)) ]
start_follower redis://127.0.0.1:7002
eventually holds a 1
most=$(on 7002 pttl a) left=$(kcache pttl a)
check 'which prolongs no life' [ $((left <= most && left > 900000)) = 1 ]
stop_follower
kill_redis 7002

# Prefixes and databases

printf '%s\n' 'select 3' 'mset a[*:1 1 a[*:2:x 2 ab 3 ac:1 4 b 5' | feed 7000
kcache -n 5 set mine 1
kcache -n 5 set ac:old 1
start_follower -n 5 redis://127.0.0.1:7000/3 --prefix 'a[*' --prefix ac: --prefix 'a[*:2'
has_keys() { [ "$(kcache -n 5 scan 2>&1 | sort | xargs)" = "$1" ]; }
check 'prefixes are text, and may overlap' eventually has_keys 'a[*:1 a[*:2:x ac:1 mine'
printf '%s\n' 'set ac:0 0' 'select 3' 'mset ad 1 ac:2 2' | feed 7000
check 'changes elsewhere are ignored' eventually has_keys 'a[*:1 a[*:2:x ac:1 ac:2 mine'
stop_follower
start_follower -n 5 redis://127.0.0.1:7000/3 --prefix 'a[*'
check 'a lone prefix is no pattern either' eventually has_keys 'a[*:1 a[*:2:x'
stop_follower

# No room

{ echo flushall; fill 400 new 2000; } | feed 7000
kcache config set maxmemory 500kb
expect 'keys that do not fit are an error' 2 '*do not fit*' kcache follow redis://127.0.0.1:7000
check 'and the part that fitted is not served' is_stale
kcache config set maxmemory_policy allkeys-lru
expect 'a replica evicts under no policy' 2 '*do not fit*' timeout 60 kcache follow redis://127.0.0.1:7000
kcache config set maxmemory_policy noeviction
kcache promote
kcache flush
kcache config set maxmemory 1400kb
fill 400 old 2000 | kcache pipe >/dev/null
start_follower redis://127.0.0.1:7000 --max-stale off
check 'old keys that are in the way make room' eventually logged 'loaded 400 keys'
eventually lacks old1
fill 400 more 2000 | feed 7000
check 'a copy that outgrows the cache stops serving' eventually is_stale
kcache config set maxmemory 0
check 'until there is room' eventually counts keys 800
stop_follower

# --invalidate-only


# overtaken_fill COMMAND...: the command runs between a miss of $key and its fill.
overtaken_fill() {
	local filler
	rm -f missed changed
	kcache run -- sh compute &
	filler=$!
	eventually [ -e missed ]
	"$@" >/dev/null
	eventually counts leases 0
	touch changed
	wait "$filler" && lacks "$key"
}
echo 'touch missed; until [ -e changed ]; do sleep 0.1; done' >compute
key=$(kcache run --print-key -- sh compute)

for prefix in '' "$key"; do
	kcache set "$key:before" 1
	start_follower redis://127.0.0.1:7000 --invalidate-only --prefix "$prefix"
	check "invalidating ${prefix:+a prefix }starts from nothing" eventually lacks "$key:before"
	equal 'it is no replica' primary "$(role)"
	kcache set "$key:a" old && kcache set "$key:b" old
	on 7000 set "$key:a" new >/dev/null
	check 'a changed key is deleted' eventually lacks "$key:a"
	check 'another stays' holds "$key:b" old
	on 7000 client kill type normal >/dev/null
	check 'all go after a cut link' eventually lacks "$key:b"
	kcache set "$key:b" old
	on 7000 flushall >/dev/null
	check 'and after a flush' eventually lacks "$key:b"
	check 'a fill that a change overtakes is not stored' overtaken_fill on 7000 set "$key" new
	check 'nor one that a cut link does' overtaken_fill on 7000 client kill type normal
	stop_follower
done

finish
