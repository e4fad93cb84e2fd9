#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# kcache pipe: one line for each verb, in order, whatever is batched.
# shellcheck shell=dash
. tap.sh

# answers NAME INPUT PATTERN, with | between lines
answers() {
	kcache flush --all
	expect "$1" 0 "$3" sh -c "printf '%b' \"\$0\" | tr '|' '\n' | kcache pipe | tr '\n' '|'" "$2"
}

answers "results" 'set a 1|incr a 2|get a|get b|set a 2 --nx|ttl a|ttl b|del a|del a|flush|' \
	'OK|3|3|(nil)|(nil)|-1|(nil)|1|(nil)|OK|'
answers "as people save files" '\0357\0273\0277SET a 1\r|\r|# note\r|\t Get\ta \t# why\r|get a' 'OK|1|1|'
answers "quotes" "set 'a b' \"x y\"|get \"a b\"|set c it's|get c|set d #fff|get d|set e -|get e|" \
	"OK|x y|OK|it's|OK|#fff|OK|-|"
answers "a quoted word is no option" 'set "--nx" "--xx"|get "--nx"|' 'OK|--xx|'
answers "results that would mislead are quoted" \
	'set a "1\\n\\x00"|get a|set a (nil)|get a|set a "ERR x"|get a|set a ""|get a|' \
	'OK|"1\\n\\x00"|OK|"(nil)"|OK|"ERR x"|OK||'
answers "mistakes name line and cause" 'set a x||incr a|gte a|get "a|get a|' \
	'OK|ERR line 3: *integer|ERR line 4: *did you mean get?|ERR line 5: *not closed|x|'
answers "a stray CR starts no verb" 'set a 1|set b x\rflush|get a|' 'OK|ERR line 2: *carriage*|1|'
answers "UTF-16 is named" 'g\0000e\0000t\0000|' 'ERR line 1: *UTF-16*|'
answers "a zero byte hides no part of a number" \
	'set a 1|-n "0\\x001" flush|expire a 9 --jitter "5\\x000"|incr a "1\\x000"|get a|' \
	'OK|ERR line 2: *|ERR line 3: *|ERR line 4: *|1|'
answers "verbs with many results" 'set "a b" 1|set c 2|scan a|scan z|exists c c d|config get hz|del c d|' \
	'OK|OK|"a b"||2|10|1|'
answers "a database for one line" '-n 2 set a 1|get a|scan -n 2|get a -n 2|' 'OK|(nil)|a|1|'
answers "verbs that cannot be lines" 'top|-c x get a|config save|get -h|' \
	'ERR line 1:*|ERR line 2:*|ERR line 3:*|ERR line 4:*|'
expect "exit 0 after misses" 0 '(nil)' sh -c 'echo get none | kcache pipe'
expect "exit 2 after an error" 2 'ERR*' sh -c 'echo get | kcache pipe'
expect "a write error" 2 '*No space left*' sh -c 'yes get a | kcache pipe >/dev/full'

# A seeded mix with values on both sides of what a batch holds, against a model.
kcache flush
awk 'BEGIN {
	srand(1)
	for (long = "x"; length(long) < 5000;) long = long long
	for (i = 0; i < 6000; i++) {
		key = "k" int(rand() * 12); pick = rand(); had = key in model
		if (pick < 0.25) {
			model[key] = i (rand() < 0.03 ? long : "")
			print "set", key, model[key]; answer = "OK"
		} else if (pick < 0.35) {
			print "size", key; answer = had ? length(model[key]) : "(nil)"
		} else {
			print (pick < 0.38 ? "getdel" : "get"), key; answer = had ? model[key] : "(nil)"
			if (pick < 0.38) delete model[key]
		}
		print answer >"wanted"
	}
}' >lines
check "batches keep the order" sh -c 'kcache pipe <lines | cmp - wanted && grep -q xxx wanted'

head -c 200000 /dev/urandom >blob
kcache set binary - <blob
{ printf 'set copy '; echo get binary | kcache pipe; } | kcache pipe >/dev/null
check "a result can be read back" sh -c 'kcache get copy | cmp - blob'

mkfifo in out
kcache pipe <in >out &
exec 3>in 4<out
replies=''
for line in 'set n 1' 'incr n' 'nonsense' 'get n'; do
	echo "$line" >&3
	# shellcheck disable=SC3045 # BusyBox has it.
	read -r -t 60 reply <&4
	replies="$replies ${reply%% *}"
done
exec 3>&-
equal "a coprocess is answered at once" ' OK 2 ERR 2' "$replies"
wait
finish
