# shellcheck shell=sh
# Keeps the records of the handlers that are due on this host, a file each.

state=${HOME:-/nonexistent}/.local/state/sortie/pending
# This is for a user who can't write at home, such as www-data.
spare=/var/tmp/sortie-pending-$(id -u)

# shellcheck disable=SC3067 # dash, bash and BusyBox all have -O.
owns_spare() { [ -d "$spare" ] && [ ! -L "$spare" ] && [ -O "$spare" ]; }

# PREFIX: prints the path of each record, and then its text, on a line each.
list() {
    owns_spare || spare=$state/none
    for file in "$state/$1"* "$spare/$1"*; do
        if [ -f "$file" ] && IFS= read -r text <"$file"; then printf '%s\n%s\n' "$file" "$text"; fi
    done
}

# NAME TEXT: writes a record, waits until it is on disk, and prints its path.
add() {
    umask 077
    folder=$state
    if ! { mkdir -p "$folder" && [ -w "$folder" ]; } 2>/dev/null; then
        folder=$spare
        owns_spare || mkdir "$folder"
    fi
    printf '%s\n' "$2" >"$folder/$1"
    sync "$folder/$1" "$folder" 2>/dev/null || sync
    printf '%s\n' "$folder/$1"
}
