#!/bin/sh
status=0

expect() {
	got=$(sh slugify.sh "$1")
	if [ "$got" = "$2" ]; then
		echo "ok    $1"
	else
		echo "FAIL  $1: want $2, got $got"
		status=1
	fi
}

expect 'Hello' hello
expect 'Two words' two-words
expect 'Fish & chips' fish-chips
expect '(Almost) done!' almost-done
exit $status
