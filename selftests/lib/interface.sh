#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The header, the shared library's symbols and the manual agree.
# shellcheck source=selftests/tap.sh
. tap.sh

header=userspace/lib/kcache.h
names() {
	grep -oE '\bkcache_[a-z_]+\(' | tr -d '(' | sort -u
}

declared=$(grep -E '^[a-z].*\(' $header | grep -vE '^(static|typedef)' | names)
exported=$(nm -D --defined-only build/libkcache.so.1 | sed -n 's/.* T \(.*\)@@KCACHE_.*/\1/p' | sort)
equal 'the library exports what the header declares, with versions' "$declared" "$exported"
equal 'the archive defines no name outside kcache_' '' \
	"$(nm -g --defined-only build/libkcache.a | awk 'NF == 3 && $3 !~ /^kcache_/')"

undocumented=$(for name in $(grep -E '^[a-z].*\(' $header | grep -v '^typedef' | names); do
	grep -qw "$name" userspace/man/*.3 || echo "$name"
done)
equal 'the manual has every call' '' "$undocumented"

errors() {
	grep -oE '\bE[A-Z]{4,}\b' | sort
}
equal 'kcache_means_no() has the errors that the ABI calls answers' \
	"$(sed -n '/The answer is no:/,/The request is wrong:/p' uapi/linux/kcache.h | cut -c 4-17 | errors)" \
	"$(sed -n '/^static inline int kcache_means_no/,/^}/p' $header | errors)"

check 'the header is C11' cc -std=c11 -Wall -Wextra -Werror -fsyntax-only -Iuapi -xc $header
check 'the header is C++' c++ -Wall -Wextra -Werror -fsyntax-only -Iuapi -xc++ $header
finish
