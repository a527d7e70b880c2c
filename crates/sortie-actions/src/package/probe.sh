# shellcheck shell=sh disable=SC2154 # The caller sets the options, and manager.sh sets `manager` and `lists`.
# Reports the package manager, the packages to `install`, `upgrade` or `remove`, and the manager's `simulation`.
# Otherwise it reports why the manager has `refused`, which newer package lists might change.

# STATE VERSION [NAME...]: no name, with `latest`, stands for all.
probe() {
    report manager "$manager"
    state=$1 version=$2 missing='' found=''
    shift 2
    if [ "$state" = file ]; then
        install_file "$1"
        set --
    fi
    for name; do
        if "installed_$manager" "$name"; then found="$found $name"; else missing="$missing $name"; fi
    done
    # Names contain no space and no pattern, so they are safe unquoted.
    # shellcheck disable=SC2086
    case $state in
    present) [ -z "$missing" ] || "install_$manager" $missing ;;
    absent) [ -z "$found" ] || "remove_$manager" $found ;;
    latest) "upgrade_$manager" "$@" ;;
    esac
    "$autoremove" || return 0
    case $manager in
    apt) [ -n "${simulated-}" ] || { simulate_apt autoremove && report autoremove ''; } ;;
    dnf) if simulate_dnf autoremove; then report autoremove ''; fi ;;
    esac
}

# PATH: the managers tell a file from a name by its slash and its ending.
install_file() {
    case $1 in /*) file=$1 ;; *) file=$PWD/${1#./} ;; esac
    [ -f "$file" ] || fail "$file does not exist"
    case $manager:$file in
    apt:*.deb)
        # shellcheck disable=SC2016 # dpkg-deb expands them.
        fields=$(dpkg-deb -W --showformat '${Package} ${Version}' "$file")
        version=${fields#* }
        installed_apt "${fields% *}" && return
        simulate_apt install "$file"
        ;;
    dnf:*.rpm) simulate_dnf install "$file" || return 0 ;;
    apk:*.apk) simulate_apk add "$file" ;;
    *) fail "the name of $file does not end as that of a package for $manager" ;;
    esac
    report install "$file"
}

# KEY NAME...
report_each() {
    key=$1
    shift
    for name; do report "$key" "$name"; done
}

# SEPARATOR NAME...: prints each with the version that is asked for.
pinned() {
    separator=$1
    shift
    for name; do printf '%s\n' "$name${version:+$separator$version}"; done
}

# PATTERN: ends the probe, and reports the lines of `output` that match, or else its last line.
refuse() {
    reasons=$(printf '%s\n' "$output" | grep -E "$1") || reasons=$(printf '%s\n' "$output" | tail -n 1)
    report refused "$(printf '%s\n' "$reasons" | head -n 4 | tr -s '\n ' ' ')"
    exit
}

installed_apt() {
    # shellcheck disable=SC2016 # dpkg-query expands them.
    rows=$(dpkg-query -W -f '${Status} ${Version};' "$1" 2>&1) || [ $? = 1 ] || fail "$rows"
    case $state:$purge:$rows in absent:true:*' config-files '*) return 0 ;; esac
    case $state:$version in
    absent:*) case $rows in *' installed '* | *' half-'* | *' unpacked '* | *' triggers-'*) return 0 ;; esac ;;
    present:) case $rows in *' installed '*) return 0 ;; esac && providers_apt "$1" && return ;;
    *:) case $rows in *' installed '*) return 0 ;; esac ;;
    *) case $rows in *" installed $version;"*) return 0 ;; esac ;;
    esac
    return 1
}

# NAME: if it is a virtual package that installed ones provide, sets `providers` to them.
# apt itself refuses such a name once two packages offer it.
providers_apt() {
    # shellcheck disable=SC2016 # dpkg-query expands them.
    rows=$(dpkg-query -W -f '${Status} ${binary:Package} , ${Provides},\n') || exit
    pattern=$(printf '%s\n' "$1" | sed 's/[.]/[.]/g')
    providers=$(printf '%s\n' "$rows" | sed -n "s/^[^ ]* [^ ]* installed \([^ ]*\) .*, ${pattern}[ ,].*/\1/p")
    [ -n "$providers" ] || return 1
    policy=$(read_apt apt-cache policy "$1") || exit
    case $policy in *'Candidate: '[0-9]*) return 1 ;; esac
}

# PROGRAM ARGUMENT...: runs an apt program with options that keep it from writing its caches and its log.
read_apt() {
    "$@" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o Dir::Log::Planner= -o APT::Cmd::Pattern-Only=true
}

# With `-y`, as in the real command, apt refuses to change a held package or to remove an essential one.
simulate_apt() {
    only_in_turn
    simulated=true
    # shellcheck disable=SC2086 # It is a list of options.
    output=$(read_apt apt-get -sqy ${version:+--allow-downgrades} $apt_options "$@" 2>&1) || case $output in
        *'E: Held packages'*)
            held=$(printf '%s\n' "$output" | sed -n '/^The following held/,/^[^ ]/s/^  *//p' | tr '\n' ' ')
            fail "this would change packages that are held: ${held% }; \`apt-mark unhold\` releases them"
            ;;
        *) refuse '^E: |Depends: |Conflicts: |Breaks: ' ;;
    esac
    report simulation "$(printf '%s\n' "$output" | grep -E '^(Inst|Conf|Remv|Purg) ' || :)"
}

install_apt() {
    report_each install "$@"
    # shellcheck disable=SC2046
    simulate_apt install $(pinned '=' "$@")
}

remove_apt() {
    report_each remove "$@"
    simulate_apt remove "$@"
}

# With no package lists, apt treats any installed version as the latest.
require_lists_apt() {
    find_lists
    for list in "$lists"/*Packages*; do
        if [ -e "$list" ]; then return; fi
    done
    report refused 'the host has no package lists, so it knows of no later version'
    exit
}

upgrade_apt() {
    require_lists_apt
    if [ $# -eq 0 ]; then
        report upgrade '*'
        simulate_apt --with-new-pkgs upgrade
    else
        for name; do
            shift
            case " $missing " in *" $name "*) providers_apt "$name" ;; *) false ;; esac || providers=$name
            # shellcheck disable=SC2086
            set -- "$@" $providers
        done
        report_each upgrade "$@"
        simulate_apt install "$@"
    fi
}

installed_dnf() {
    rpm -q "$1${version:+-$version}" >/dev/null 2>&1 && return
    [ "$state" != absent ] && [ -z "$version" ] && rpm -q --whatprovides "$1" >/dev/null 2>&1
}

# Succeeds if dnf would do something. Its `check-update` also counts an update that can't be installed, and
# misses one to a package that only provides the name.
simulate_dnf() {
    only_in_turn
    # A host that is not strict would skip what it can't install, and report success.
    # shellcheck disable=SC2086 # It is a list of options.
    output=$(dnf --assumeno --setopt=strict=True $dnf_options "$@" 2>&1) && return 1
    case $output in
    *'Operation aborted'*) ;;
    *superuser*) fail "dnf needs superuser privileges, also to tell what it would do" ;;
    *) refuse '^Error|^Failed|^No match|^ *Problem|^ +- ' ;;
    esac
    report simulation "$(printf '%s\n' "$output" | parse_dnf_table)"
}

# Turns dnf's table into apk's lines. A row starts with NAME ARCH VERSION, and dnf 4 may wrap it after any of them.
parse_dnf_table() {
    set -f
    verb='' last='' held=''
    while IFS= read -r line; do
        case $line in
        *[Gg]roups:*) verb='' ;;
        Installing*:*) verb=Installing && continue ;;
        Upgrading*:* | Downgrading*:*) verb=Upgrading && continue ;;
        Removing*:*) verb=Purging && continue ;;
        ' '*) ;;
        *) verb='' ;;
        esac
        # shellcheck disable=SC2086
        set -- $held $line
        held=''
        [ -n "$verb" ] || continue
        # A package's row ends with its repository, and its size.
        case ${1-} in replacing) whole=3 ;; *) whole=5 ;; esac
        if [ $# -lt "$whole" ]; then held=$* && continue; fi
        case $1:$verb in
        # dnf 4 has NAME.ARCH VERSION here. dnf 5 has a whole row, also for a package's own old version.
        replacing:*) if [ $# = 3 ]; then echo "Purging ${2%.*} $3"; elif [ "$2" != "$last" ]; then echo "Purging $2 $4"; fi ;;
        *:Upgrading) echo "$verb $1 $(rpm -q --queryformat '%{EVR}\n' "$1.$2" | tail -n 1) -> $3" ;;
        *) echo "$verb $1 $3" ;;
        esac
        last=$1
    done
}

install_dnf() {
    # shellcheck disable=SC2046
    if simulate_dnf install $(pinned '-' "$@"); then report_each install "$@"; fi
}

remove_dnf() {
    if simulate_dnf remove "$@"; then report_each remove "$@"; fi
}

# shellcheck disable=SC2086
upgrade_dnf() {
    [ -z "$missing" ] || install_dnf $missing
    if [ $# -eq 0 ]; then
        if simulate_dnf upgrade; then report upgrade '*'; fi
    elif [ -n "$found" ] && simulate_dnf upgrade $found; then
        report_each upgrade $found
    fi
}

# apk prints the package that provides the name. A package with a different name must not be removed.
installed_apk() {
    provider=$(apk info -e "$1${version:+=$version}" 2>/dev/null) || return 1
    [ "$state" != absent ] || [ "$provider" = "$1" ]
}

# The real command fetches an index that is missing, but a simulation does so only with `--no-cache`.
simulate_apk() {
    only_in_turn
    output=$(apk "$@" --simulate 2>&1) && passed=true || passed=false
    case $passed:$output in
    false:* | *WARNING*)
        if uncached=$(apk "$@" --simulate --no-cache 2>&1); then output=$uncached passed=true; fi
        "$passed" || { output=$uncached && refuse '^ERROR|^  '; }
        ;;
    esac
    simulation=$(printf '%s\n' "$output" | sed -n 's|^( *[0-9]*/[0-9]*) ||p')
    report simulation "$simulation"
}

install_apk() {
    report_each install "$@"
    # shellcheck disable=SC2046
    simulate_apk add $(pinned '=' "$@")
}

# apk reports success for a package that it keeps.
remove_apk() {
    report_each remove "$@"
    simulate_apk del "$@"
    for name; do
        case $simulation in *"Purging $name "*) ;; *) fail "$name can't be removed, since other packages need it" ;; esac
    done
}

upgrade_apk() {
    if [ $# -eq 0 ]; then
        report upgrade '*'
        simulate_apk upgrade
    else
        report_each upgrade "$@"
        simulate_apk add --upgrade "$@"
    fi
}
