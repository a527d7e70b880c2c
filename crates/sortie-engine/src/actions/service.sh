# shellcheck shell=sh
# Tells a service's manager, its `state` (running, stopped, between or crashed) and whether it starts at `boot`.

# NAME ASK_STATE ASK_BOOT: the last two are true or false.
look() {
    if [ -d /run/systemd/system ] && has systemctl; then
        look_systemd "$@"
    elif [ -d /run/openrc ] && has rc-service; then
        look_openrc "$@"
    else
        look_sysv "$@"
    fi
}

look_systemd() {
    say manager systemd
    shown=$(systemctl show --property=Id,LoadState,ActiveState,NeedDaemonReload "$1")
    unit=$1
    for property in $shown; do
        case $property in
        Id=?*) unit=${property#Id=} ;;
        LoadState=not-found) say missing '' ;;
        ActiveState=active | ActiveState=reloading | ActiveState=refreshing) say state running ;;
        ActiveState=inactive | ActiveState=failed) say state stopped ;;
        ActiveState=*) say state between ;;
        NeedDaemonReload=yes) say stale '' ;;
        esac
    done
    # An alias can't be enabled, nor does it tell whether its unit is.
    say unit "$unit"
    "$3" || return 0
    case $(systemctl is-enabled "$unit" 2>/dev/null || :) in
    enabled) say boot yes ;;
    static | indirect | generated | transient) say boot fixed ;;
    *) say boot no ;;
    esac
}

look_openrc() {
    say manager openrc
    rc-service --exists "$1" || { say missing '' && return; }
    if "$2"; then
        status=0
        rc-service "$1" status >/dev/null 2>&1 || status=$?
        case $status in
        0) say state running ;;
        3) say state stopped ;;
        4 | 8 | 16) say state between ;;
        32 | 64) say state crashed ;; # 64: its supervisor has died.
        *) fail "can't tell whether $1 is running: rc-service exited with code $status" ;;
        esac
    fi
    for link in /etc/runlevels/*/"$1"; do
        [ -L "$link" ] || continue
        link=${link%/*}
        say runlevel "${link##*/}"
        say boot yes
    done
}

look_sysv() {
    say manager sysv
    [ -x "/etc/init.d/$1" ] || { say missing '' && return; }
    for tool in service update-rc.d chkconfig; do
        if has "$tool"; then say "$tool" ''; fi
    done
    if "$2"; then
        status=0
        if has service; then service "$1" status; else "/etc/init.d/$1" status; fi >/dev/null 2>&1 || status=$?
        case $status in
        0) say state running ;;
        1 | 2 | 3) say state stopped ;;
        *) fail "can't tell whether $1 is running: its \`status\` exited with code $status, perhaps for want of permission" ;;
        esac
    fi
    for link in /etc/rc[2-5S].d/S[0-9][0-9]"$1"; do
        if [ -L "$link" ]; then say boot yes; fi
    done
}
