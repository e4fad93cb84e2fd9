#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=dash
# shellcheck disable=SC2016 # A $ is RESP, or for an inner shell.
# kcache dump and restore, and Redis on the other side of each.
. tap.sh
# shellcheck source=follow/redis.sh
. ./redis.sh

# record WORD...
record() {
	printf '*%d\r\n' $#
	for word; do printf '$%d\r\n%s\r\n' ${#word} "$word"; done
}

mirrors_all() {
	mirrors "$1" 0 && mirrors "$1" 1 && mirrors "$1" 2
}

# From Redis

start_redis 7000 --appendonly yes --aof-use-rdb-preamble no --aof-timestamp-enabled yes
random_writes 1 1000 3 | feed 7000
on 7000 bgrewriteaof >/dev/null
rewritten() { [ -e 7000/appendonlydir/appendonly.aof.2.base.aof ] && ! [ -e 7000/appendonlydir/appendonly.aof.1.base.aof ]; }
eventually rewritten
{
	random_writes 2 3000 3
	printf '%s\n' 'select 0' multi 'set extended 1 px 300' 'expire extended 9999' 'set persisted 1 px 300' \
		'incr persisted' 'persist persisted' 'set dead 1 px 300' 'append dead 2' exec
	echo 'function load "#!lua name=later\nredis.register_function(\"f\", function() end)"'
	for db in 0 1 2; do echo select $db; fill 3; done
} | feed 7000
sleep 0.4
kcache config set ttl_jitter 50
expect "Redis's folder restores" 0 '' kcache restore 7000/appendonlydir
kcache config set ttl_jitter 0
check 'with the keys and deadlines that Redis has' mirrors_all 7000
equal 'an early deadline that was extended or removed kills no key' '1 2 (nil)' \
	"$(printf 'get %s\n' extended persisted dead | kcache pipe | xargs)"

mkdir parts
record SET old 1 >parts/history
{ record SET a 1; record SELECT 1; } >'parts/the base'
record APPEND a 2 >parts/1
{ record APPEND a 3; printf '*3\r\n$3'; } >parts/2
printf '%s\r\n' '# a comment' 'file history seq 1 type h' 'file 1 seq 1 type i startoffset 0' \
	'type b file "the base" seq 2' '' 'file 2 seq 2 type i' >parts/x.manifest
kcache create parts
expect "the manifest orders the parts" 0 '*"2"*cut off*' kcache -c parts restore parts
equal 'each starts in database 0, and history is left out' '123 a' "$(kcache -c parts get a) $(kcache -c parts scan)"
echo 'file 1 seq 1 type i' >parts/temp-x.manifest
expect 'a manifest that Redis is still writing is passed over' 0 '*"2"*cut off*' kcache -c parts restore parts
mv parts/temp-x.manifest parts/temp-cache.manifest
expect "another server's is not, whatever its name" 2 '*several manifests*give the path of one' kcache -c parts restore parts
expect 'a manifest may be named' 0 '' kcache -c parts restore parts/temp-cache.manifest
equal 'for its own parts' 2 "$(kcache -c parts get a)"
expect 'but is not consumed' 2 '*this is the manifest*' kcache -c parts restore --consume parts/temp-cache.manifest
rm parts/temp-cache.manifest
cp parts/2 parts/1
expect 'a cut in a part before the last is damage' 2 '*"1", offset*--salvage*' kcache -c parts restore parts
rm parts/1
expect 'a missing part is named' 2 '*"1", which the manifest*No such file*' kcache -c parts restore parts
printf 'file 2 seq 1 type b\rfile 2 seq 1 type i\r' >parts/x.manifest
expect 'lines that end in CR hide no part' 2 '*two files*' kcache -c parts restore parts
echo 'file ../large seq 1 type b' >parts/x.manifest
expect 'a part cannot lie elsewhere' 2 '*line 1: *in the folder itself' kcache -c parts restore parts
expect 'a folder without a manifest gets advice' 2 '*appendonlydir*' kcache restore 7000

start_redis 7002 --appendonly yes
fill 65 | feed 7002
on 7002 bgrewriteaof >/dev/null
eventually [ ! -e 7002/appendonlydir/appendonly.aof.1.base.rdb ]
expect 'keys in an RDB part are not passed over' 2 '*RDB*follow --once*' kcache -c parts restore 7002/appendonlydir
kill_redis 7002

# From kcache 1.1.0

for file in dump journal; do
	kcache -c parts flush --all
	expect "a $file of 1.1.0 restores" 0 '' kcache -c parts restore 1.1.0/$file
	for db in 0 3 7; do list-keys parts $db | sed "s/^/$db/"; done >ours
	check 'whole' same_keys 1.1.0/$file.keys ours
done
kcache destroy parts

# To Redis, and back

head -c 2000000 /dev/urandom >large
kcache -n 15 set "$(printf %04096d 0)" - --ttl 1h <large
fill 300 middle 1500 | kcache -n 14 pipe >/dev/null
hits=$(counter keyspace_hits)
expect 'a dump' 0 '' sh -c 'umask 0; kcache dump dump'
equal 'is for its owner alone, and uses no key' "600 $hits" "$(stat -c %a dump) $(counter keyspace_hits)"
start_redis 7001
expect 'redis-cli --pipe loads it' 0 '*errors: 0,*' on 7001 --pipe <dump
check 'with equal keys' mirrors_all 7001
equal 'also those of middling size' 300 "$(on 7001 -n 14 dbsize)"
mkdir 7003 && cp dump 7003/appendonly.aof
start_redis 7003 --appendonly yes
check 'Redis starts from it too' eventually mirrors_all 7003
kill_redis 7003
keys=$(counter keys)
rmmod kcache && insmod /kcache.ko
kcache set mine 1
expect 'it restores after a reload of the module' 0 '' kcache restore dump
equal 'beside the keys that were there' $((keys + 1)) "$(counter keys)"
kcache del mine >/dev/null
check 'with equal keys' mirrors_all 7000
has_large() { kcache -n 15 get "$(printf %04096d 0)" | cmp -s - large; }
check 'and a large value' has_large
kcache -n 14 dump - >part
kcache flush --all
kcache restore part
equal '-n dumps one database' 300 "$(counter keys)"

# A dump reads short values from the mapping and long ones through the kernel, into one buffer.
awk 'BEGIN {
	for (n = 0; n < 1500; n++) {
		size = n % 300 == 7 ? 300000 : n % 23 ? n % 200 + 1 : 4000 + 9 * n
		for (value = n ","; length(value) < size;) value = value value
		print "set key" n, substr(value, 1, size), n % 3 ? "" : "--disposable"
	}
}' >sets
kcache create sizes
kcache -c sizes pipe <sets >/dev/null
kcache -c sizes dump sizes.manifest
kcache -c sizes flush
expect 'a dump may be named like a manifest' 0 '' kcache -c sizes restore sizes.manifest
equal 'values of mixed sizes come back as they were' "$(awk '{ print $3 }' sets | md5sum)" \
	"$(awk '{ print "get", $2 }' sets | kcache -c sizes pipe | md5sum)"
equal 'with their marks' 500 "$(cat /sys/class/kcache/sizes/stats/disposable_keys)"
kcache destroy sizes

# The disposable mark

has_only_kept() { [ "$(kcache -c marks scan | xargs)" = kept ]; }

# mark_survives FILE: in a cache that is made to evict, only the disposable key goes.
mark_survives() {
	kcache create marks --policy disposable-lru
	kcache -c marks restore "$1"
	kcache -c marks config set maxmemory 1
	eventually has_only_kept
	set -- $?
	kcache destroy marks
	return "$1"
}
kcache create source
kcache -c source set kept 1
kcache -c source set page 1 --disposable
kcache -c source set timed "$(printf %040000d 0)" --disposable --ttl 1h
kcache -c source dump marked
check 'a dump keeps the mark' mark_survives marked
expect 'and Redis loads it' 0 '*errors: 0,*' on 7001 -n 0 --pipe <marked
kcache -c source set kept "$(printf %02000d 0)" --disposable
kcache -c source journal marks.journal &
journal=$!
eventually [ -e marks.journal ]
kcache -c source set kept "$(printf %02001d 0)"
kcache -c source append timed more >/dev/null
kcache -c source expire timed 2h >/dev/null
kcache -c source rename page renamed
kill $journal && wait $journal
check 'so does a journal, as keys change' mark_survives marks.journal
kcache destroy source

# Replacing files

mkdir small && mount -t tmpfs -o size=256k none small
record SET good 1 >small/dump
cp small/dump good
expect 'a full disk is an error' 2 '*No space left*' kcache dump small/dump
check 'that leaves the last good file' cmp small/dump good
equal 'and nothing else' dump "$(ls small)"
expect '--no-clobber keeps a file' 2 '*exists*' kcache dump --no-clobber good
check 'as it was' cmp small/dump good
# A full tmpfs has no page to show for a hole.
truncate -s 1M small/dump
expect 'a page that cannot be read is an error' 2 '*cannot read*file system*' kcache restore small/dump
cp good small/dump
ln -s linked link
echo litter >linked.kcache-new
kcache dump link
equal 'a link is followed, and what a killed dump left goes' 'linked link linked' "$(readlink link) $(echo link*)"
expect 'a device is not replaced' 2 '*not a regular file' kcache dump /dev/null
expect 'a missing folder is named' 2 '*"no/dump": No such file*' kcache dump no/dump

kcache flush --all
kcache config set maxmemory 300kb
expect 'a restore that does not fit says how far it got' 2 '*restored only * of the 300 keys*full*' \
	kcache restore --consume part
check 'and does not consume the file' [ -e part ]
kcache flush --all
expect 'truly' 2 "*restored only $(kcache restore part 2>/dev/null; counter keys; kcache flush --all) of*" kcache restore part
kcache config set maxmemory_policy allkeys-lru
kcache restore part 2>log
expect 'evictions are counted too' 0 "0 *did not all fit*evicted $((300 - $(counter keys))) of them" echo $? "$(cat log)"
expect 'and fail --consume' 2 '*did not all fit*the file stays' kcache restore --consume part
check 'which keeps the file' [ -e part ]
kcache flush --all
fill 300 older 1500 | kcache pipe >/dev/null
fill 2 newer 1500 | while read -r _ key value; do record SET "$key" "$value"; done >two
sleep 1
expect 'evicting other keys is no loss' 0 '' kcache restore --consume two
kcache config set maxmemory_policy disposable-lru
kcache create roomy
{ fill 300 page 1500 | sed 's/$/ --disposable/'; fill 50 session 1500; } | kcache -c roomy pipe >/dev/null
kcache -c roomy set huge - --disposable <large
kcache -c roomy dump mixed
cp mixed mixed.journal
kcache flush --all
expect 'nor are disposable keys that do not fit' 0 '* of the 351 keys*all of them disposable' kcache restore --consume mixed
equal 'which keep no kept key out' 50 "$(kcache scan session | wc -l)"
kcache flush --all
kcache journal mixed.journal &
journal=$!
eventually grep -q 'kcache 2 journal' mixed.journal
kill $journal && wait $journal
equal 'and leave no file behind, also under a journal' '50 mixed.journal' "$(kcache scan session | wc -l) $(echo mixed*)"
kcache destroy roomy
kcache config set maxmemory 0
expect '--consume restores' 0 '' kcache restore --consume part
check 'and removes the file' [ ! -e part ]
expect 'and then has nothing to do' 0 '' kcache restore --consume part
expect 'otherwise a missing file is an error' 2 '*"part": No such file*' kcache restore part
kcache flush --all
kcache dump --no-clobber empty
expect 'an empty cache makes a file that restores' 0 '' kcache restore empty

# Cuts and damage

# restores NAME STATUS PATTERN KEYS: of the file "file".
restores() {
	kcache flush --all
	expect "$1" "$2" "$3 keys=$4" sh -c 'kcache restore file; status=$?; echo " keys=$(cat /sys/class/kcache/default/stats/keys)"; exit $status'
}

first=$(record SET a 1 | wc -c)
for cut in 1 2 4 9 19; do
	{ record SET a 1; record SET b 2; } | head -c $((2 * first - cut)) >file
	restores "a last record cut by $cut is skipped" 0 "*offset $first: the last record is cut off*" 1
done
{ record SET a 1; record MULTI; record SET b 2; } >file
restores 'so is a transaction without its end' 0 "*offset $first: *cut off*" 1
{ record SET a 1; printf '*3\r\n$3'; head -c 100 /dev/zero; } >file
restores 'and the zeroes of a power cut' 0 "*offset $first: *cut off*" 1
{ record SET a 1; printf '*3\r\n?3'; record SET c 3; } >file
restores 'damage names its offset' 2 "*offset $((first + 4)): *damaged*--salvage*" 0
expect '--salvage restores up to it' 0 '*dropping the last 33 bytes' kcache restore --salvage file
equal 'and no further' a "$(kcache scan)"
{ record SET a 1; echo 'what this disk block held'; } >file
restores 'stray bytes at the end are dropped' 0 "*offset $first: *dropping the last 26 bytes*" 1
cp file copy
kcache restore --consume file 2>/dev/null
check 'and --consume keeps such a file' cmp copy file.damaged.*
: >file
restores 'a file that was cut to nothing is an error' 2 '*empty*' 0
head -c 20 dump >file
restores 'so is one that was cut in its first record' 2 '*no whole record*' 0
head -c 300000 dump >file
restores 'a cut dump changes nothing' 2 '*no end mark*--salvage*' 0
sed '5s/kcache 2 /kcache 3 /' dump >file
restores 'a later format is named' 2 '*format 3*later kcache*' 0
kcache set a 1 && kcache dump one && kcache rename a b && kcache dump two
cat one two >file
restores 'dumps may be joined' 0 '' 2
record SET c 1 >>file
restores 'but records that no checksum covers are not taken' 2 '*without checksums*' 0
{ record SET a 1; record SET b 0123456789 | sed 's/^.10/$90/'; record SET c 3; } >file
restores 'a damaged length is not taken for a cut' 2 "*offset $first: *damaged*" 0
record SET a 1 | tr -d '\r' >file
restores 'converted line ends are named' 2 '*LF, not CRLF*' 0
echo hello >file
restores 'so is a file of another kind' 2 '*not an append-only file*' 0

# refused PATTERN WORD...: a record after a good one.
refused() {
	local pattern=$1
	shift
	{ record SET a 1; record "$@"; } >file
	restores "$1 is refused: $pattern" 2 "*$pattern*" 0
}
refused "offset $first: cannot restore \"HSET\" \"h\"" HSET h a b
refused 'relative time' SET b 1 EX 10
refused 'relative time' EXPIRE a 10
refused 'databases 0 to 15' SELECT 16
refused 'longer than 512 MiB' SETRANGE a 536870912 x
refused 'longer than 4096 bytes' SET "$(printf %04097d 0)" 1
refused BGREWRITEAOF PFADD h a
cp 7000/appendonlydir/*.manifest file
restores 'a manifest is refused' 2 '*manifest*' 0
on 7000 save >/dev/null
cp 7000/dump.rdb file
restores 'an RDB file is refused' 2 '*RDB*follow --once*' 0

{ record SET a 1; cat 7000/dump.rdb; } >file
restores 'also after records' 2 "*offset $first: *RDB*--salvage*" 0

{ record MSET a 1 b 2 c 3 IFEQ 4; record DELEX a; record DELEX b IFEQ 2; record DELIFEQ c 3; } >file
restores "a delete's condition names no key" 0 '' 1
{ record MSETEX 2 a 1 b 2 PXAT 9000000000000000000; record SET a 3 IFEQ 1; record flushall; record set c 1 exat 99999999999; } >file
restores "later servers' commands, in any case" 0 '' 1

# The slots of a, b and c are 15495, 3300 and 7365.
{
	record MSET a 1 b 2 c 3 '{b}2' 4 d 5
	record CLUSTER SYNCSLOTS FINISH
	record TRIMSLOTS RANGES 2 0 3300 15495 15495
	record CLUSTER FLUSHSLOT 7365 ASYNC
} >file
restores 'the keys of slots that were given away go' 0 '' 1

finish
