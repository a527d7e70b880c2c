#!/bin/bash
# Measures the memory of `sortie schedule run`: idle with many plans, and over many firings.
# Exits 1 if idling takes 100 MB or more, or if memory grows by more than 2 MB after the first tenth of the firings.
#
#   benchmarks/schedule.sh BINARY [PLANS [FIRINGS]]
set -euo pipefail

sortie=$(realpath "${1:?usage: $0 BINARY [PLANS [FIRINGS]]}")
plans=${2:-1000}
firings=${3:-1000}
idle_seconds=10
busy_plans=10

work=$(mktemp -d)
daemon=
trap 'stop; rm -rf "$work"' EXIT
cd "$work"
export SORTIE_STATE_DIR=$work/state

stop() {
    if [[ -n $daemon ]] && kill "$daemon" 2>/dev/null; then wait "$daemon" || true; fi
    daemon=
}

# write_plans FOLDER COUNT SCHEDULE
write_plans() {
    local number
    mkdir "$1"
    for ((number = 1; number <= $2; number++)); do
        cat >"$1/plan-$number.yaml" <<PLAN
description: Plan $number
targets: localhost
params:
  version: {default: stable}
schedule: $3
steps:
  - {id: look, run: "echo {{ params.version }}"}
  - {run: "test -n {{ steps.look.stdout }}"}
  - {run: "true", if: steps.look.changed}
PLAN
    done
}

start() {
    : >log
    "$sortie" schedule run "$1" --log-format json 2>log &
    daemon=$!
    wait_for 1 scheduler_started
}

# wait_for COUNT PATTERN: until that many lines of the log match.
wait_for() {
    while (($(grep -c "$2" log) < $1)); do
        if ! kill -0 "$daemon" 2>/dev/null || grep -q '"level":"error"' log; then
            tail log >&2
            exit 2
        fi
        sleep 0.2
    done
}

kilobytes() { awk -v field="$1:" '$1 == field { print $2 }' "/proc/$daemon/status"; }
cpu_ticks() { awk '{ print $14 + $15 }' "/proc/$daemon/stat"; }

write_plans idle "$plans" '{cron: "0 0 29 2 *", timezone: Europe/Berlin}'
start idle
before=$(cpu_ticks)
sleep "$idle_seconds"
cpu_ms=$((($(cpu_ticks) - before) * 1000 / $(getconf CLK_TCK) / idle_seconds))
peak=$(kilobytes VmHWM)
echo "$plans plans idle: $(kilobytes VmRSS) kB resident, $peak kB at the peak, $cpu_ms ms of CPU a second"
stop

write_plans busy "$busy_plans" '{every: 1s}'
start busy
for tenth in {1..10}; do
    wait_for $((firings * tenth / 10)) '"event":"run_finished".*"status":"ok"'
    last=$(kilobytes VmRSS)
    first=${first:-$last}
    descriptors=("/proc/$daemon/fd"/*)
    echo "after $((firings * tenth / 10)) firings: $last kB resident, ${#descriptors[@]} open files"
done

((peak * 1024 < 100 * 1000 * 1000 && last - first <= 2048))
