# shellcheck shell=sh

# PATH ASKS_KERNEL: reports the parameter's value, and each file that is read at boot.
probe() {
    if ! "$2"; then
        :
    elif [ -f "$1" ]; then
        value=$(cat "$1")
        report live "$value"
    else
        report unknown ''
    fi
    set -- /etc/sysctl.d/*.conf /run/sysctl.d/*.conf /usr/local/lib/sysctl.d/*.conf /usr/lib/sysctl.d/*.conf \
        /lib/sysctl.d/*.conf
    # systemd reads this one only through a link in one of the folders.
    [ -d /run/systemd/system ] || set -- "$@" /etc/sysctl.conf
    for file; do
        [ -e "$file" ] || continue
        printf 'file %s\n' "$file"
        cat "$file"
        printf '\0'
    done
}
