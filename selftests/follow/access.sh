#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=dash
# How the follower gets in, and what it says if it cannot: URLs, passwords, ACLs and TLS.
. tap.sh
. ./redis.sh

refused() {
	local name=$1 pattern=$2
	shift 2
	expect "$name" 2 "$pattern" timeout 60 kcache follow "$@"
}

refused 'no scheme' '*must start with redis://*' localhost:7000
refused 'a bad port' '*port must be*' redis://localhost:70000
refused 'a bad database' '*database*' redis://localhost/one
refused 'bare IPv6' '*brackets*' redis://::1:7000
equal 'a password in the URL is refused and not repeated' 0 \
	"$(kcache follow 'redis://app:s3/c@ret@localhost' 2>&1 | grep -c -v -e --password-file)"
refused 'certificates without TLS' '*rediss://*' redis://localhost --cacert ca.pem
refused 'a missing password file' '*cannot read*"nothing"*' redis://localhost --password-file nothing
refused 'missing authorities' '*"nothing"*No such file*' rediss://localhost --cacert nothing
refused 'a --max-stale of 0' '*--max-stale*' redis://localhost --max-stale 0
equal 'none of that touched the cache' primary "$(cat /sys/class/kcache/default/role)"

# certify NAME AUTHORITY [OPTION]...
certify() {
	local name=$1
	shift
	./openssl req -x509 -config /dev/null -newkey ed25519 -nodes -subj "/CN=$name" \
		-keyout "$name.key" -out "$name.pem" "$@" 2>/dev/null
}
certify ca -addext basicConstraints=critical,CA:true
certify server -CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:localhost,IP:127.0.0.2
certify client -CA ca.pem -CAkey ca.key

start_redis 7000 --tls-port 7001 --tls-cert-file ../server.pem --tls-key-file ../server.key \
	--tls-ca-cert-file ../ca.pem
{
	random_writes 1 300
	echo 'set a 1 ex 1000'
	echo 'acl setuser me@work on ">pass word" ~* +@all'
	echo 'acl setuser reader on nopass ~* +@read +@connection'
	echo 'acl setuser untracked on nopass ~* +@all -client|tracking'
	echo 'acl setuser bitless on nopass ~* +@all -@bitmap'
	echo 'set empty ""'
	echo 'acl setuser narrow on nopass ~k* +@all'
} | feed 7000
printf '\357\273\277pass word\r\n' >password
echo wrong >wrong

refused 'a wrong password' '*refuses the login*WRONGPASS*' redis://me%40work@localhost:7000 --password-file wrong
refused 'tracking refused' '*refuses CLIENT TRACKING*NOPERM*' redis://untracked@localhost:7000
refused 'keys refused' '*refuses to read a key*NOPERM*' redis://narrow@localhost:7000
refused 'no such database' '*refuses SELECT*' redis://localhost:7000/99
check 'a cache that was never loaded stays stale' is_stale

start_follower 'redis://reader@[::1]:7000'
check 'reading and connecting are rights enough' eventually holds a 1
check 'it says what it cannot see' logged 'refuses INFO'
left=$(kcache ttl a)
check 'without TIME, deadlines come from PTTL' [ $((left > 800 && left <= $(on 7000 ttl a) + 60)) = 1 ]
stop_follower

start_follower redis://bitless@localhost:7000
check 'without BITPOS, empty values arrive too' eventually mirrors 7000
stop_follower

LD_PRELOAD=./slow-resolver.so kcache follow --once redis://localhost:7000/0 2>log
equal "a slow name server is not taken for a silent primary" 0 $?
kcache flush

printf '%s\n' 'select 1' 'set a swapped' | feed 7000
start_follower redis://reader@localhost:7000 --prefix a
eventually holds a 1
on 7000 swapdb 0 1 >/dev/null
check 'without INFO, repeated loads notice SWAPDB' eventually holds a swapped
stop_follower
start_follower redis://reader@localhost:7000 --invalidate-only
eventually lacks a
kcache set a swapped
on 7000 swapdb 0 1 >/dev/null
check 'so do the deletes of --invalidate-only' eventually lacks a
stop_follower

client='--cert client.pem --key client.key'
# shellcheck disable=SC2086 # It is several words.
{
	refused 'an unknown authority' '*not trusted*--cacert*' rediss://localhost:7001 $client
	refused 'a certificate for another host' '*another host*' rediss://127.0.0.1:7001 --cacert ca.pem $client
	refused 'no client certificate' '*certificate required*' rediss://localhost:7001 --cacert ca.pem

	start_follower redis://localhost:7001
	check 'plain text to a TLS port gets a hint' eventually logged 'use rediss://'
	stop_follower
	check "--once takes the name's certificate for each database" \
		kcache follow --once rediss://localhost:7001 --cacert ca.pem $client
	start_follower rediss://127.0.0.2:7001 --cacert ca.pem $client
	check 'a certificate may name an address' eventually holds a 1
	stop_follower

	start_follower rediss://me%40work@localhost:7001 --cacert ca.pem $client --password-file password
}
check 'TLS, with a password file from Windows' eventually mirrors 7000
head -c 1000000 /dev/urandom >large
on 7000 -x set big <large >/dev/null
has_large() { kcache get big | cmp -s - large; }
check 'a large value over TLS' eventually has_large

printf '%s\n' 'acl setuser me@work resetpass >new' 'client kill user me@work' 'set a 2' | feed 7000
check 'a password that stops working is an outage' eventually logged 'WRONGPASS.*trying again'
echo new >password
check 'and the file is read again' eventually holds a 2
stop_follower

on 7000 config set requirepass new >/dev/null
refused 'no password' '*asks for a password*' redis://localhost:7000
start_follower redis://localhost:7000 --password-file password
check 'a password without a user' eventually holds a 2
stop_follower

start_redis 7002 --rename-command HELLO ''
equal 'a server without HELLO is named, and its echo of the password is not' 1 \
	"$(kcache follow redis://localhost:7002 --password-file wrong 2>&1 | grep -v wrong | grep -c 'no RESP3')"

# A stopped server whose backlog is full drops packets, as a host that is down would.
start_redis 7003 --bind 127.0.0.1 --tcp-backlog 1
kill -STOP "$(cat 7003/pid)"
for _ in 1 2 3; do on 7003 ping >/dev/null 2>&1 & done
eventually grep -q ':1B5B 02 ' /proc/net/tcp
mv 7003 stopped
spawn_redis 7003 --bind 127.0.0.2
eventually on 7003 -h 127.0.0.2 set a second >/dev/null 2>&1
echo 'multi on' >/etc/host.conf
printf '%s twice\n' 127.0.0.1 127.0.0.2 >>/etc/hosts
start_follower redis://twice:7003
check "a name's second address is tried if the first drops packets" eventually holds a second
stop_follower
on 7003 -h 127.0.0.2 -n 1 set a second >/dev/null
expect '--once stays with that address for the other databases' 0 '*database 1 of 127.0.0.2:7003*' \
	kcache follow --once redis://twice:7003

finish
