#!/bin/sh
# SIGNAL LOG COMMAND...: runs a server until stdin closes, and then ends it with the signal.
signal=$1 log=$2
shift 2
"$@" </dev/null >>"$log" 2>&1 &
server=$!
read -r _
kill -s "$signal" "$server"
wait "$server"
