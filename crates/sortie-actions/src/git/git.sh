# shellcheck shell=sh disable=SC2154 # The caller sets the step's variables.

has git || fail 'the host has no git'
export LC_ALL=C GIT_TERMINAL_PROMPT=0 GIT_OPTIONAL_LOCKS=0 SORTIE_GIT_USER SORTIE_GIT_PASSWORD
case $dest in /*) ;; *) dest=$PWD/${dest#./} ;; esac
case $repo in /* | *:*) ;; '~'/*) repo=$HOME${repo#?} ;; *) repo=$PWD/$repo ;; esac

# The host's own helpers are turned off, so that they store no password.
git() {
    # shellcheck disable=SC2016 # git's shell expands them.
    [ -z "$origin" ] || set -- -c credential.helper= -c "credential.$origin.helper=$(printf %s \
        '!f() { printf "username=%s\npassword=%s\n" "$SORTIE_GIT_USER" "$SORTIE_GIT_PASSWORD"; }; f')" "$@"
    command git "$@"
}

# [OPTION...]: gives ssh these options too, if the step accepts a new host key.
accept_host_key() {
    "$accepts_host_key" || return 0
    ssh=${GIT_SSH_COMMAND:-$(git config core.sshCommand || echo ssh)}
    export GIT_SSH_COMMAND="$ssh -o StrictHostKeyChecking=accept-new $*"
}

is_repository() { if "$bare"; then [ -f "$dest/HEAD" ] && [ -d "$dest/objects" ]; else [ -e "$dest/.git" ]; fi; }

# Reports what is at `dest`, and enters it.
describe_checkout() {
    report dest "$dest"
    report repo "$repo"
    head=''
    if ! is_repository; then
        [ ! -e "$dest" ] || [ -d "$dest" ] || fail "$dest is not a folder"
        [ ! -d "$dest" ] || [ -z "$(ls -A "$dest")" ] || fail "$dest is not empty, and is not the repository"
        return
    fi
    cd "$dest" || exit
    report repository ''
    said=$(git rev-parse --git-dir 2>&1) || case $said in
        *'dubious ownership'* | *'unsafe repository'*) fail "$dest belongs to $(stat -c %U .): run the step as that user" ;;
        *) fail "$said" ;;
    esac
    if url=$(git config remote.origin.url); then
        report origin ''
        [ "${url#file://}" = "${repo#file://}" ] || report moved ''
    fi
    head=$(git rev-parse -q --verify 'HEAD^{commit}') || return 0
    report head "$head"
}

# Reports the work that exists only here.
describe_local_work() {
    report branch "$(git symbolic-ref -q HEAD || :)"
    status='git status --porcelain --untracked-files=no --ignore-submodules=all'
    modified=$($status && { [ ! -f .gitmodules ] || git submodule -q foreach --recursive "$status"; })
    [ -z "$modified" ] || report modified "$modified"
    for name in HEAD $(git for-each-ref --format='%(refname)' refs/heads); do
        [ -z "$(git rev-list -n 1 "$name" --not --remotes --tags --glob='refs/sortie/*' --)" ] || report unpushed "$name"
    done
    [ -f .gitmodules ] && git submodule status --recursive | grep -q '^[-+U]' || return 0
    report stale_submodules ''
    # shellcheck disable=SC2016 # git's shell expands it.
    unpushed=$(git submodule -q foreach --recursive 'git rev-list -n 1 --ignore-missing HEAD --not "$sha1" --remotes --tags --')
    [ -z "$unpushed" ] || report unpushed_in_submodule ''
}

# UPDATES REF
probe() {
    describe_checkout
    [ -z "$head" ] || "$1" || return 0
    [ -z "$head" ] || "$bare" || describe_local_work
    # A commit never moves.
    [ "$head" != "$2" ] || return 0
    # A probe leaves the user's known hosts as they are.
    accept_host_key "-o 'UserKnownHostsFile=${scratch-}/known_hosts ~/.ssh/known_hosts ~/.ssh/known_hosts2'"
    if "$bare"; then
        ! is_repository || report own_refs "$(git show-ref -d || :)"
        set -- HEAD 'refs/heads/*' 'refs/tags/*'
    elif [ "$2" = HEAD ]; then
        set -- HEAD 'refs/heads/*'
    else
        set -- "$2" "$2^{}"
    fi
    printf 'refs '
    { said=$(git ls-remote --symref "$repo" "$@" 2>&1 >&3) ||
        fail "can't read $repo: $(printf '%s\n' "$said" | grep -v -e '^Warning' -e '^@' | head -n 1)"; } 3>&1
    printf '\0'
}

# COMMIT
expect_commit() { git rev-parse -q --verify "$1^{commit}" >/dev/null || fail "the repository has no commit $1"; }

# A first checkout that fails is taken back.
begin_change() {
    accept_host_key
    is_repository && return
    describe_checkout >/dev/null
    [ -d "$dest" ] && was_there=true || was_there=false
    trap '[ $? = 0 ] || take_back' EXIT
    trap 'exit 1' INT TERM
}

take_back() {
    cd /
    ! is_repository || find "$dest/" -mindepth 1 -maxdepth 1 -exec rm -rf {} +
    "$was_there" || rmdir "$dest" 2>/dev/null || :
}
