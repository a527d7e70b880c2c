# shellcheck shell=sh
# Reports a service's manager, its `state`, and whether it starts at `boot`.
#
# The state is running, stopped, between (starting or stopping), crashed (though its manager considers it started),
# restarting (again and again), or done (a one-shot unit that has just run). `since` changes each time that the manager
# starts the service.

since='' long_watch=false

if [ -d /run/systemd/system ] && has systemctl; then
    manager=systemd
elif [ -d /run/openrc ] && has rc-service; then
    manager=openrc
else
    manager=sysv
fi

# NAME ASK_BOOT HOW: HOW is the function that finds the state, or empty if that is not asked.
probe() {
    name=$1
    report manager "$manager"
    "describe_$manager"
    if "$2"; then "boot_$manager"; fi
    [ -n "$3" ] || return 0
    "$3"
    report state "$state"
    report since "$since"
}

current_state() {
    "state_$manager"
    # A unit in a crash loop is active some of the time.
    if [ "$state" = running ] && [ "${restarts:-0}" != 0 ]; then watch; fi
}

# These variants are for a service that may take longer than two seconds to die.
current_state_long_watch() { long_watch=true && current_state; }
after_start_long_watch() { long_watch=true && after_start; }

after_stop() { await stopped; }

after_start() {
    await running
    if [ "$manager" = systemd ]; then
        if [ "$state" = stopped ] && was_skipped; then
            report skipped ''
            return
        fi
        if [ "$type:$active" = oneshot:inactive ]; then state='done'; fi
        # Units of these types have no process that could die.
        case $type in oneshot | '') return ;; esac
    fi
    [ "$state" = stopped ] || watch
    # A unit that ended with an error is `failed` instead.
    if [ "${active-}" = inactive ]; then report succeeded ''; fi
}

# STATE: waits for that state. An init script, unlike systemctl, may return before its daemon has started or stopped.
await() {
    "state_$manager"
    [ "$manager" != systemd ] || return 0
    for _ in 1 2 3 4 5; do
        [ "$state" != "$1" ] || return 0
        sleep 1
        "state_$manager"
    done
}

# Checks that the service stays up for two seconds. It gets two chances, since some daemons reload by exiting.
watch() {
    only_in_turn
    for _ in 1 2; do
        before=$state:$since
        sleep 2
        "state_$manager"
        while [ "$state:$before" = "running:running:$since" ] && "$long_watch" && started_recently; do
            sleep 1
            "state_$manager"
        done
        case $state in
        running) [ "$before" != "running:$since" ] || return 0 ;;
        stopped | crashed) return ;;
        esac
    done
    state=restarting
}

# Whether systemd started it in the last 30 seconds.
started_recently() {
    [ "$manager" = systemd ] || return 1
    started=$(TZ=UTC0 systemctl show "$name" --property=ActiveEnterTimestamp)
    started=$(date -d "${started#*=}" +%s) || return 1
    age=$(($(date +%s) - started))
    [ "$age" -ge 0 ] && [ "$age" -lt 30 ]
}

# NAME: prints a unit's last log lines.
log() {
    [ "$manager" = systemd ] || return 0
    journalctl --sync 2>/dev/null || :
    report log "$(journalctl --quiet --lines=20 --output=short-iso --unit="$1")"
}

show_unit() {
    shown=$(systemctl show "$name" --property=Id,LoadState,ActiveState,Type,SourcePath,NeedDaemonReload \
        --property=NRestarts,ActiveEnterTimestampMonotonic,ConditionResult,ConditionTimestampMonotonic \
        --property=CanReload,TriggeredBy,WantedBy,RequiredBy,UpheldBy,BoundBy)
    type='' reloads='' source='' triggers='' starters=''
    while IFS='=' read -r key value; do
        case $key in
        Id) unit=$value ;;
        LoadState) load=$value ;;
        ActiveState) active=$value ;;
        Type) type=$value ;;
        SourcePath) source=$value ;;
        NeedDaemonReload) outdated=$value ;;
        NRestarts) restarts=$value ;;
        ActiveEnterTimestampMonotonic) since=$value ;;
        ConditionResult) condition=$value ;;
        ConditionTimestampMonotonic) checked=$value ;;
        CanReload) reloads=$value ;;
        TriggeredBy) triggers=$value ;;
        *By) starters="$starters $value" ;;
        esac
    done <<END
$shown
END
    # A mount has a type too.
    case $unit in *.service) ;; *) type='' ;; esac
}

describe_systemd() {
    show_unit
    # An alias can't be enabled, nor does it tell whether its unit is.
    report unit "$unit"
    if [ "$load" = not-found ] && [ -x "/etc/init.d/${unit%.service}" ]; then
        outdated=yes
    elif [ "$load" = not-found ]; then
        report missing ''
    elif [ "$load" = masked ]; then
        report masked ''
    fi
    if [ "$outdated" = yes ] || units_changed; then report stale ''; fi
    if [ "$reloads" = no ]; then report no-reload ''; fi
    for trigger in $triggers; do
        case $trigger in *.socket) ;; *) continue ;; esac
        if systemctl --quiet is-active -- "$trigger"; then
            report listening "$trigger"
        elif [ "$(enablement "$trigger")" = enabled ]; then
            report closed "$trigger"
        fi
    done
}

# NeedDaemonReload misses a new drop-in folder, and a new file that overrides the unit's.
# Each reload makes the generators' folders anew, so they tell its time.
units_changed() {
    for loaded in /run/systemd/generator /run/systemd/generator.late; do
        [ -d "$loaded" ] || continue
        # Some of the folders may not exist.
        newer=$(find -L /etc/systemd/system /run/systemd/system /usr/local/lib/systemd/system \
            /usr/lib/systemd/system /lib/systemd/system /etc/init.d -newer "$loaded" 2>/dev/null || :)
        [ -n "$newer" ]
        return
    done
}

state_systemd() {
    show_unit
    case $active in
    active | reloading | refreshing) state=running ;;
    inactive | failed) state=stopped ;;
    *) state=between ;;
    esac
    # The unit of an init script stays active when its daemon dies.
    case $state:$source in running:/etc/init.d/* | running:/etc/rc.d/init.d/*)
        grep -q 'status *[)|]' "$source" || return 0
        SYSTEMCTL_SKIP_REDIRECT=1 "$source" status >/dev/null 2>&1 || case $? in 1 | 2 | 3) state=crashed ;; esac
        type=forking
        ;;
    esac
}

# systemd forgets an inactive unit that nothing refers to, and then only its journal knows.
was_skipped() {
    if [ "$checked" != 0 ]; then
        [ "$condition" = no ]
        return
    fi
    journalctl --sync 2>/dev/null || :
    case $(journalctl --quiet --lines=1 --output=cat _PID=1 "UNIT=$unit") in
    *' was skipped because '* | *' being skipped.' | *' skipped, '*' condition'*) ;;
    *) return 1 ;;
    esac
}

# UNIT: prints whether it is enabled. The exit code adds nothing to that.
enablement() { systemctl is-enabled -- "$1" 2>/dev/null || :; }

boot_systemd() {
    case $(enablement "$unit") in
    enabled) report boot yes ;;
    indirect) boot_indirect ;;
    static | generated | transient)
        report static ''
        for starter in $starters $triggers; do
            case $(enablement "$starter") in disabled | masked) continue ;; esac
            report boot yes
            report starter "$starter"
            return
        done
        report boot no
        ;;
    *) report boot no ;;
    esac
}

# `enable` acts on the units in an indirect unit's `Also=`. A unit with none is linked under an undeclared name.
boot_indirect() {
    text=$(systemctl cat -- "$unit")
    stem=${unit%.*}
    others=$(printf '%s\n' "$text" |
        sed -n "s/%i/${stem#*@}/g; s/%p/${stem%@*}/g; s/%N/$stem/g; s/^[[:space:]]*Also[[:space:]]*=//p")
    # Such a link can't be read as either answer. Giving both makes the command run, whichever is asked.
    [ -n "$others" ] || { report boot yes && report boot no; }
    for other in $others; do
        case $(enablement "$other") in
        enabled) report boot yes ;;
        disabled | enabled-runtime | linked* | masked*) report boot no ;;
        esac
    done
}

describe_openrc() {
    rc-service --exists "$name" || { report missing '' && exit; }
}

state_openrc() {
    status=0
    rc-service "$name" status >/dev/null 2>&1 || status=$?
    case $status in
    0) state=running ;;
    3) state=stopped ;;
    4 | 8 | 16) state=between ;;
    32 | 64) state=crashed ;; # 64: its supervisor has died.
    *) fail "can't tell whether $name is running: rc-service exited with code $status" ;;
    esac
    # Only a supervised service has these.
    since=$(cat "/run/openrc/options/$name/child_pid" 2>/dev/null || :)
    restarts=$(cat "/run/openrc/options/$name/start_count" 2>/dev/null || :)
}

boot_openrc() {
    boot=no
    for link in /etc/runlevels/*/"$name"; do
        [ -L "$link" ] || continue
        link=${link%/*}
        report runlevel "${link##*/}"
        boot=yes
    done
    report boot "$boot"
}

describe_sysv() {
    [ -x "/etc/init.d/$name" ] || { report missing '' && exit; }
    for tool in service update-rc.d chkconfig; do
        if has "$tool"; then report "$tool" ''; fi
    done
}

state_sysv() {
    status=0
    if has service; then service "$name" status; else "/etc/init.d/$name" status; fi >/dev/null 2>&1 || status=$?
    case $status in
    0) state=running ;;
    1 | 2 | 3) state=stopped ;;
    *) fail "can't tell whether $name is running: its \`status\` exited with code $status, perhaps for want of permission" ;;
    esac
}

boot_sysv() {
    boot=no
    for link in /etc/rc[2-5S].d/S[0-9][0-9]"$name"; do
        if [ -L "$link" ]; then boot=yes; fi
    done
    report boot "$boot"
}
