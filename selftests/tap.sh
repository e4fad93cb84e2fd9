# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=dash
# Checks for shell tests, reported as TAP. A test begins with `. tap.sh` and ends with `finish`.

tap_count=0 tap_failed=0

# tap_result NAME STATUS [DETAIL]...
tap_result() {
	tap_count=$((tap_count + 1))
	if [ "$2" = 0 ]; then
		printf 'ok %d %s\n' $tap_count "$1"
		return
	fi
	tap_failed=1
	printf 'not ok %d %s\n' $tap_count "$1"
	shift 2
	printf '%s\n' "$@" | sed 's/^/# /'
}

# check NAME COMMAND...: the command succeeds.
check() {
	local tap_name=$1
	shift
	"$@"
	tap_result "$tap_name" $? "failed: $*"
}

# equal NAME EXPECTED ACTUAL
equal() {
	[ "$2" = "$3" ]
	tap_result "$1" $? "expected: $2" "got:      $3"
}

# expect NAME STATUS PATTERN COMMAND...: the command exits with STATUS, and its output and errors
# together match the shell pattern.
expect() {
	local tap_name=$1 tap_wanted=$2 tap_pattern=$3 tap_output tap_status=0 tap_differs=1
	shift 3
	tap_output=$("$@" 2>&1) || tap_status=$?
	# shellcheck disable=SC2254 # It is a pattern.
	case $tap_output in
	$tap_pattern) [ "$tap_status" != "$tap_wanted" ] || tap_differs=0 ;;
	esac
	tap_result "$tap_name" $tap_differs "command:  $*" "expected: status $tap_wanted, $tap_pattern" \
		"got:      status $tap_status, $tap_output"
}

# skip NAME REASON
skip() {
	tap_result "$1 # SKIP $2" 0
}

# eventually COMMAND...: retries the command until it succeeds, for a minute or more.
eventually() {
	local tap_tries=600
	until "$@"; do
		[ $((tap_tries -= 1)) -gt 0 ] || return 1
		sleep 0.1
	done
}

finish() {
	echo "1..$tap_count"
	exit $tap_failed
}
