# shellcheck shell=sh disable=SC2154 # The caller sets `list`, its `source`, `key` and `scratch`.
# Each function tries a new file. Only the one for apt's list leaves anything behind: its package lists.

chmod 755 "$scratch"

# Fails with the first lines of `output` that give a cause.
refuse() { fail "$(printf '%s\n' "$output" | grep -E '^(E|W|Error):|^ +- ' | head -n 2 | tr '\n' ' ')"; }

# LIST [OPTION...]: refreshes that list alone.
update_apt() {
    # apt refuses all its sources if two of them give one repository different keys.
    mkdir "$scratch/all"
    cp "${list%/*}"/* "$scratch/all" 2>/dev/null || :
    (umask 077 && printf %s "$source" >"$scratch/all/${list##*/}")
    output=$(apt-get -o "Dir::Etc::sourceparts=$scratch/all" indextargets --no-release-info 2>&1) || refuse
    one=$1
    shift
    output=$(refresh_apt -o "Dir::Etc::sourcelist=$one" -o Dir::Etc::sourceparts=- -o APT::Get::List-Cleanup=0 \
        -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= "$@" 2>&1 && printf %s "$output") || refuse
    # A component or an architecture that the repository lacks is only a warning.
    case $output in *'W: Skipping acquire'*) refuse ;; esac
}

try_list_apt() { update_apt "$1"; }

try_key_apt() {
    install -m 644 "$1" "$scratch/key.asc"
    (umask 077 && printf %s "${source%%"$key"*}$scratch/key.asc${source#*"$key"}" >"$scratch/trial.list")
    mkdir -p "$scratch/lists/partial"
    update_apt "$scratch/trial.list" -o "Dir::State::lists=$scratch/lists"
}

try_list_dnf() {
    mkdir -m 700 "$scratch/repos"
    cp "$1" "$scratch/repos/trial.repo"
    output=$(dnf -y --setopt="reposdir=$scratch/repos" --setopt="cachedir=$scratch/cache" \
        --setopt='*.skip_if_unavailable=False' makecache 2>&1) || refuse
}

try_key_dnf() { rpm --dbpath "$scratch/rpm" --import "$1"; }
