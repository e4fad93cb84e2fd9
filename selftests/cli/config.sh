#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Settings, kcache.conf and named caches.
# shellcheck shell=dash
. tap.sh

node() { stat -c '%U %G %a' "/dev/kcache/$1"; }

check "config set" kcache config set MaxMemory-Policy allkeys-LRU
expect "config get" 0 allkeys-lru kcache config get maxmemory_policy
expect "a pattern" 0 'lfu_*1*lfu_*1*' kcache config get 'lfu-*'
expect "a mistyped name" 2 '*did you mean maxmemory?' kcache config get maxmemroy
expect "a bad value" 2 '*out of range*1 to 64' kcache config set maxmemory-samples 65
expect "a negative value" 2 '*"-1"*1 to 500' kcache config set hz -1
expect "a read-only setting" 2 '*role is read-only' kcache config set role primary
expect "a size that would wrap" 2 '*maxmemory*' kcache config set maxmemory 17179869184gb

check "create" kcache create web --maxmemory 8mb --policy volatile-ttl --owner bob --group kcache
equal "its node" 'bob kcache 660' "$(node web)"
expect "its limit" 0 8388608 kcache -c web config get maxmemory
expect "list" 0 'default?web' kcache list
expect "create twice" 2 '*exists*' kcache create web
expect "create with a bad policy" 2 '*"lru"*allkeys-*' kcache create other --policy lru
expect "create as a user" 2 '*as root' su alice -c 'kcache create other'
expect "config set as a user" 2 '*as root' su alice -c 'kcache -c web config set hz 20'
expect "destroy default" 2 '*flush --all' kcache destroy default
expect "destroy a mistyped name" 2 '*did you mean web?' kcache destroy wbe
check "destroy" kcache destroy web

before=$(kcache config save -)
check "the installed file loads" kcache config load kcache.conf
equal "and changes nothing" "$before" "$(kcache config save -)"
sed -n 's/^#\([a-z[]\)/\1/p' kcache.conf | sed 's/www-data/kcache/' >examples.conf
check "its examples are right" sh -c 'grep -q pages examples.conf && kcache config check examples.conf'

printf '%s\n' 'hz 77' '[new]' 'maxmemory 100 mb' 'hzz 5' 'mode 999' 'owner nemo' '[a/b]' '[open' \
	'hz "5' 'maxmemory 1.5gb' >bad.conf
expect "each mistake has its line and cause" 2 \
	'*line 3:*one value*line 4:*mean hz?*line 5:*octal*line 6:*no user*line 7:*no name*line 8:*missing*line 9:*not closed*line 10:*whole number*nothing was changed' \
	kcache config load bad.conf
equal "and nothing changes" "$before" "$(kcache config save -)"
printf '%s\n' 'protected-mode yes' 'save 900 1' 'BIND 127.0.0.1 -::1' "requirepass 'it" 'hz 10' >redis.conf
expect "a Redis setting is called one, whatever its values" 2 \
	'*1: "protected_mode" is a Redis setting, which kcache does not have*2: "save" is a Redis*3: "bind" is a Redis*4: "requirepass" is a Redis*' \
	kcache config check redis.conf
printf '%s\n' 'sentinel monitor main 127.0.0.1 6379 2' 'search-timeout 500' 'no-such-thing 900 1' 'maxmemroy' >other.conf
expect "a name is judged before its values" 2 \
	'*1: "sentinel" is a Redis*2: "search_timeout" is a Redis*3: unknown setting "no_such_thing"*4: *did you mean maxmemory?*' \
	kcache config check other.conf
expect "also by config set" 2 '*"appendonly" is a Redis setting*' kcache config set appendonly yes
expect "a near miss of one of kcache's is not" 2 '*did you mean replica_lazy_flush?' kcache config get replica-lazy-flus
yes 'port 6379' | head -n 30 >many.conf
expect "the check says where it stops" 2 '*line 20: *stopped after 20 mistakes; there are more from line 21 on*' kcache config check many.conf
expect "a missing file" 2 '*/etc/kcache.conf*No such file*' kcache config load
expect "an endless file" 2 '*longer than 1 MiB' kcache config load /dev/zero

printf '%s\n' 'hz 20' '[pages]' 'maxmemory 16mb' 'maxmemory-policy allkeys-lfu' 'group kcache' \
	'[sessions]' 'owner bob' 'mode 0640' >clean.conf
check "load" kcache config load clean.conf
equal "it creates the caches" 'root kcache 660,bob root 640' "$(node pages),$(node sessions)"
equal "it applies the settings" '20 16777216 allkeys-lfu' \
	"$(kcache config get hz) $(cat /sys/class/kcache/pages/maxmemory) $(kcache -c pages config get maxmemory-policy)"
clean=$(kcache config save -)
kcache destroy pages
kcache config set hz 10
kcache -c sessions config set mode 666
kcache -c sessions set kept v
printf '\357\273\277# Ours\r\n[DEFAULT]\r\nHZ\t20 # often\r\n\r\n[ pages ]\r\n  MaxMemory = 16MB\r\n' >typed.conf
printf 'maxmemory_policy "ALLKEYS-LFU"\r\ngroup \047kcache\047\r\n["sessions"]\r\nowner 1001\r\nmode 640' >>typed.conf
check "load as people save it" kcache config load typed.conf
equal "it gives the same" "$clean" "$(kcache config save -)"
expect "keys stay" 0 v kcache -c sessions get kept
expect "a section in another case" 2 '*letter case*' sh -c 'echo [Pages] | kcache config load -'

seq 4000 | sed "s/.*/set & $(printf %0900d 0)/" | kcache -c pages pipe >/dev/null
printf '[pages]\nmaxmemory 1mb\nmaxmemory-policy noeviction\n' | kcache config load -
expect "the old policy never meets the new limit" 0 '*evicted_keys 0*' kcache -c pages stats
kcache config load clean.conf

# Alice may read under the one file and nothing under the other. Under a mix she could write.
printf '[pages]\ngroup kcache\nmaxmemory-policy allkeys-lfu\nmode 0640\n' >readers.conf
printf '[pages]\nmode 0660\nmaxmemory-policy allkeys-lfu\ngroup root\n' >closed.conf
kcache config load readers.conf
su alice -c 'echo tried; until [ -e /tmp/loaded ]; do true 3<>/dev/kcache/pages && echo opened; done' \
	>tries 2>/dev/null &
eventually test -s tries
for _ in 1 2 3 4 5; do
	kcache config load closed.conf
	kcache config load readers.conf
done
touch /tmp/loaded
wait
equal "the old mode never meets the new group" 'tried,root kcache 640' "$(uniq tries),$(node pages)"
kcache config load clean.conf

ln -s typed.conf link.conf
chmod 640 typed.conf
kcache config set hz 30
kcache destroy sessions
kcache create added --mode 644
saved=$(kcache config save -)
check "save" kcache config save link.conf
expect "it keeps comments and spelling" 0 '*# Ours*HZ?30 # often*MaxMemory = 16MB*# owner 1001*' cat typed.conf
equal "it keeps link, mode and line ends" 'typed.conf 640 0' \
	"$(readlink link.conf) $(stat -c %a typed.conf) $(grep -vc "$(printf '\r')" typed.conf)"
kcache config save
equal "a new file" "644 $saved" "$(stat -c %a /etc/kcache.conf) $(cat /etc/kcache.conf)"
cp typed.conf first.conf
kcache config save typed.conf
check "saving again changes nothing" cmp first.conf typed.conf
rmmod kcache && insmod /kcache.ko
kcache config load typed.conf
equal "a reloaded module is set up as it was" "$saved" "$(kcache config save -)"
expect "another kind of file is not overwritten" 2 '*line 3*' kcache config save bad.conf
cp bad.conf first-bad.conf
kcache config save bad.conf 2>&-
check "nor by the message, if standard error is closed" cmp first-bad.conf bad.conf
chmod 0 /dev/kcache/added
expect "a file that would not load is not written" 2 '*"0000"*mode of the cache added*' kcache config save typed.conf
check "and the old one stays" cmp first.conf typed.conf
chmod 644 /dev/kcache/added
mkdir full
mount -t tmpfs -o size=4k none full
cp clean.conf full/
expect "a full disk" 2 '*No space left*' kcache config save full/clean.conf
check "leaves the old file alone" diff -r full/clean.conf clean.conf
equal "and no draft" clean.conf "$(ls full)"
finish
