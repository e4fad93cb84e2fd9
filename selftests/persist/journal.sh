#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=dash
# shellcheck disable=SC2016 # A $ is RESP.
# kcache journal: what it records, when it rewrites, and how it starts and ends.
. tap.sh
# shellcheck source=follow/redis.sh
. ./redis.sh

start_journal() {
	kcache journal "$@" 2>log &
	journal=$!
}

stop_journal() {
	kill $journal
	wait $journal
}

listing() {
	list-keys "$1" 0 && list-keys "$1" 7 | sed 's/^/7/'
}

# is_current FILE: it restores to the keys of the default cache.
is_current() {
	kcache -c scratch flush --all
	kcache -c scratch restore "$1" 2>/dev/null && listing default >ours && listing scratch >theirs &&
		same_keys ours theirs
}

inode() { stat -c %i "$1"; }
is_rewritten() { [ "$(inode "$1")" != "$2" ]; }
reload() { rmmod kcache && insmod /kcache.ko && kcache create scratch; }

kcache create scratch
fill 100 | kcache pipe >/dev/null
start_journal file
check 'it starts with the keys that are there' eventually is_current file
equal 'the file is for its owner alone' 600 "$(stat -c %a file)"
kcache pipe >/dev/null <<'END'
set new 1 --ttl 1h
set key1 short --ttl 1ms
del key2
expire key3 1h
set kept 1 --ttl 1h
persist kept
rename key4 renamed
append key5 more
incr count
END
kcache -n 7 set elsewhere 1
check 'it records every kind of change' eventually is_current file
printf '%s\n' 'set before 1' flush 'set after 1' | kcache pipe >/dev/null
check 'and a flush of one database' eventually is_current file
printf '%s\n' 'flush --all' 'set after 2' | kcache pipe >/dev/null
check 'or of all' eventually is_current file
start_redis 7000
expect 'redis-cli --pipe loads a journal' 0 '*errors: 0*' on 7000 --pipe <file
check 'with equal keys' mirrors 7000
kill_redis 7000

expect 'a second journal keeps off the file' 2 '*another kcache*' kcache journal file
expect 'so does a dump' 2 '*another kcache*' kcache dump file

before=$(inode file)
doubles() { fill 10 hot 5000 | kcache pipe >/dev/null; is_rewritten file "$before"; }
check 'a file that has doubled is rewritten' eventually doubles
check 'and is current' eventually is_current file
kcache set last 1
stop_journal
equal 'SIGTERM ends it well' '0 ' "$? $(cat log)"
check 'with the last write in the file' is_current file

# Starting over a file

kcache del last >/dev/null
before=$(inode file)
start_journal file --restore
eventually is_rewritten file "$before"
check 'a restart revives no key' lacks last
stop_journal

reload
start_journal file
check 'after a reload it restores first' eventually holds after 2
stop_journal

reload
kcache set other 1
cp file copy
expect 'it does not replace keys that were not restored' 2 '*lacks 11 of its keys*' kcache journal file
check 'and leaves the file' cmp file copy
kcache restore file
start_journal file
check 'but goes on after a restore' eventually is_current file
stop_journal
kcache flush && kcache set other 2
start_journal copy --restore
check '--restore adds them' eventually holds after 2
stop_journal
echo 'not a journal' >file
expect 'another kind of file is kept' 2 '*not an append-only file*' kcache journal file
start_journal file --replace
check 'unless --replace is given' eventually is_current file
stop_journal

# Power cuts

# crash: "file" is a journal with the keys "first" and then "second", and was killed.
crash() {
	rm -f file file.damaged.*
	kcache flush && kcache set first 1
	start_journal file
	eventually is_current file
	kcache set second "$(printf 'x\r\n*1\r\n$8\r\nFLUSHALL\r\nlast bytes')"
	eventually is_current file
	kill -9 $journal
	wait $journal 2>/dev/null
	reload
}

# comes_back NAME KEYS [OPTION]
comes_back() {
	local name=$1 keys=$2
	shift 2
	cp file copy
	before=$(inode file)
	start_journal file "$@"
	eventually is_rewritten file "$before"
	stop_journal
	equal "$name" "0 $keys" "$? $(kcache scan | sort | xargs)"
	check 'it says what it dropped' logged 'dropping the last [1-9]'
	check 'and keeps the damaged file' cmp copy file.damaged.*
}

cp file earlier
crash
{ echo 'what this disk block held'; cat earlier; } >>file
comes_back 'stray bytes at the end, even an earlier journal, cost no key' 'first second'
crash
truncate -s $(($(wc -c <file) - 12)) file
comes_back 'a cut just after text that looks like records costs only its block' first
crash
sed -i s/first/frost/ file
expect 'damage in the middle is an error' 2 '*damaged*--salvage*' kcache journal file
comes_back 'unless --salvage is given' '' --salvage

for stray in '\0\0\0\0' 'file contents' '\037\213\010' 'REDIS0011' '*3\r\n$3\r\nSET\r\n$9'; do
	rm file.damaged.*
	kcache flush --all
	kcache restore 1.1.0/journal
	keys=$(kcache scan | sort | xargs)
	kcache flush --all
	# shellcheck disable=SC2059 # It has escapes.
	{ cat 1.1.0/journal; printf "$stray"; } >file
	comes_back "a journal of 1.1.0 comes back from $stray" "$keys"
done
kcache flush --all

# Differences, in Redis

kcache flush
large=$(printf %02000d 0)
kcache set lasting "$large" --ttl 1h
rm file
start_journal file
eventually is_current file
kcache set brief "$large" --ttl 1h
for change in 'expire brief 2h' 'append lasting x' 'append brief x' 'persist lasting' 'append lasting y'; do
	eventually is_current file
	echo "$change" | kcache pipe >/dev/null
done
stop_journal
start_redis 7000
expect 'redis-cli --pipe loads appends and new deadlines' 0 '*errors: 0*' on 7000 --pipe <file
check 'with equal keys' mirrors 7000
# As if the first deadlines had passed by now.
on 7000 flushall >/dev/null
sed '/^PXAT/{n;n;s/^../10/}' file >late
feed 7000 <late
equal 'a key that Redis lets expire on the way leaves no fragment' 0 "$(on 7000 exists brief lasting)"
kill_redis 7000
mkdir 7001 && cp late 7001/appendonly.aof
start_redis 7001 --appendonly yes
check 'a Redis that starts from the file has every key' eventually mirrors 7001
kill_redis 7001

# Swapped databases

swap() { redis-cli -s server.sock swapdb 0 7 >/dev/null 2>&1; }

# has_both FILE: each of the two databases comes back whole, under either number.
has_both() {
	kcache -c scratch flush --all
	kcache -c scratch restore "$1" 2>/dev/null
	[ "$(for db in 0 7; do kcache -c scratch -n "$db" scan | wc -l; done | sort | xargs)" = '2000 3000' ]
}

kcache-server --socket server.sock 2>/dev/null &
server_pid=$!
eventually swap
kcache flush --all
fill 3000 old 100 | kcache pipe >/dev/null
fill 2000 new 100 | kcache -n 7 pipe >/dev/null
# The dump waits for its reader in the middle of the first database.
kcache dump - | { dd bs=1 count=1 2>/dev/null; swap; cat; } >swapped
check 'a swap during a dump loses no database' has_both swapped

LD_PRELOAD=./slow-disk.so kcache journal swapping 2>log &
journal=$!
eventually [ -e swapping ]
redis-cli -s server.sock -r -1 -i 0.01 swapdb 0 7 >/dev/null &
swapper=$!
survives_rewrites() {
	for _ in 1 2 3; do
		eventually is_rewritten swapping "$(inode swapping)" && cp swapping copy && has_both copy || return
	done
}
check 'nor do swaps during the rewrites of a journal' survives_rewrites
kill $swapper
wait $swapper 2>/dev/null
# The server answers this one after any that is still under way.
swap
stop_journal
check 'which ends current' is_current swapping

kcache flush --all
kcache set served old && kcache -n 7 set served new
LD_PRELOAD=./slow-disk.so kcache journal published 2>log &
journal=$!
eventually is_current published
touch stall
before=$(inode published)
kill -STOP $journal
kcache -n 7 set last-before 1
swap
kcache -n 7 flush
kcache set first-after 1
kill -CONT $journal
check 'a swap reaches the file in order with other changes' eventually is_current published
equal 'without waiting for a rewrite' "$before" "$(inode published)"
rm stall
stop_journal
kill $server_pid && wait $server_pid

# A small cache, and so a small ring

kcache flush
kcache config set maxmemory 512kb
kcache config set maxmemory_policy allkeys-random
kcache set a 1
start_journal file
eventually is_current file
kill -STOP $journal
fill 2000 | kcache pipe >/dev/null
kill -CONT $journal
check 'the feed overflowed' [ "$(counter feed_overflows)" -gt 0 ]
check 'which a rewrite makes up for' eventually is_current file
kill -STOP $journal
{ echo flush; fill 2000 reloaded; } | kcache pipe >/dev/null
kill -CONT $journal
eventually is_current file
sleep 1
check 'also after a flush' is_current file
fill 600 big 1000 | kcache pipe >/dev/null
check 'keys were evicted' [ "$(counter evicted_keys)" -gt 0 ]
check 'and leave the file too' eventually is_current file
kill -STOP $journal
fill 2000 late | kcache pipe >/dev/null
kill $journal
kill -CONT $journal
wait $journal
check 'an overflow just before the end is made up for' is_current file

kcache flush
fill 600 big 1000 | kcache -c scratch pipe >/dev/null
kcache -c scratch dump file
cp file copy
before=$(inode file)
start_journal file
check 'it starts though a file does not fit' eventually is_rewritten file "$before"
stop_journal
check 'and keeps that file' cmp copy file.unrestored.*
check 'and says so' logged 'evicted [1-9].* keys in "file", which is kept as'
kcache config set maxmemory 0

# Bad disks

kcache flush && kcache set a 1
rm file
LD_PRELOAD=./slow-disk.so kcache journal file --fsync 100ms 2>log &
journal=$!
eventually is_current file
syncs=$(wc -c <syncs)
syncs_again() { kcache incr a >/dev/null; [ "$(wc -c <syncs)" -gt $((syncs + 1)) ]; }
check 'changes are synced' eventually syncs_again
touch stall
syncs=$(($(wc -c <syncs) - 1))
kcache incr a >/dev/null
sleep 0.5
fill 100 during 1000 | kcache pipe >/dev/null
check 'records flow while a sync hangs, and a rewrite waits behind it' eventually is_current file
touch broken && rm stall
wait $journal
expect 'a failed sync is an error' 0 '2 *Input/output error' echo $? "$(cat log)"

mkdir small && mount -t tmpfs -o size=256k none small
start_journal small/file
eventually is_current small/file
fill 400 more 1000 | kcache pipe >/dev/null
wait $journal
expect 'a full disk is an error' 0 '2 *No space left*' echo $? "$(cat log)"
kcache -c scratch flush
expect 'that leaves a whole file' 0 '' kcache -c scratch restore small/file
equal 'with what it had, and nothing else' '100 file' "$(kcache -c scratch scan during | wc -l) $(ls small)"

kcache -c scratch journal gone 2>log &
journal=$!
eventually [ -e gone ]
kcache destroy scratch
wait $journal
expect 'the end of the cache ends it' 0 '2 *destroyed*' echo $? "$(cat log)"
check 'and costs the file nothing' grep -q during99 gone

finish
