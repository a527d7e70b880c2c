# shellcheck shell=sh

# PATH SOURCE: reports the mounts, fstab, and whether SOURCE is what is at PATH under any of its names.
probe() {
    case $1 in /*) report real_path "$(readlink -f "$1" || printf %s "$1")" ;; esac
    report mounts "$(cat /proc/self/mounts)"
    if [ -e /etc/fstab ]; then report fstab "$(cat /etc/fstab)"; fi
    if is_source "$@" 2>/dev/null; then report same_source ''; fi
}

# shellcheck disable=SC3013 # dash, bash and BusyBox all have -ef.
is_source() {
    # A bind mount is its source.
    [ "$1" -ef "$2" ] && return
    # findmnt knows labels, UUIDs, links to devices and the files behind loop devices.
    if has findmnt; then
        findmnt --mountpoint "$1" --source "$2" >/dev/null
    else
        case $2 in *=*) set -- "$1" "$(findfs "$2")" ;; esac
        [ "$(df -P "$1" | sed -n '2s/ .*//p')" -ef "$2" ]
    fi
}
