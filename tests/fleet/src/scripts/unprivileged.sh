#!/bin/sh
# Replaces init.sh when there is no root. It runs the server of the machine's folder $1 until stdin closes, then kills
# all of the server's descendants. Daemons are found by $2 in their environment.
sh "$1/serve" </dev/null >&2 &
server=$!
trap '' PIPE
echo $$
read -r _

kill_tree() {
    kill -STOP "$1"
    for child in $(pgrep -P "$1"); do kill_tree "$child"; done
    kill -KILL "$1"
}

exec 2>/dev/null
for child in $(pgrep -P $$); do
    if [ "$child" = "$server" ]; then kill_tree "$server"; fi
done
grep -lsxzF "$2" /proc/[0-9]*/environ | while IFS=/ read -r _ _ pid _; do
    kill_tree "$pid"
done
wait
