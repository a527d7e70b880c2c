description: Points PATH/current at the folder PATH/releases/NAME, and removes old releases.
params:
  path: {description: The application's folder}
  name: {description: "The release, whose folder must be there"}
  keep: {default: 5, description: "How many releases stay, with this one. Those that were current or made last stay"}
env: {TOP: "{{ params.path | regex_replace('/+$', '') }}", RELEASE: "{{ params.name }}"}
vars:
  list_old: |
    [ -d "$TOP/releases" ] || exit 0
    cd "$TOP/releases"
    all=$(find . -mindepth 1 -maxdepth 1 -type d ! -name '.*' -exec stat -c '%y/%n' {} + | sort -r | sed 's,^[^/]*/\./,,')
    # [!]: prints the other releases that are, or are not, current. A release's name may be a link.
    others() {
      printf '%s\n' "$all" | while IFS= read -r name; do
        if [ -n "$name" ] && [ ! "./$name" -ef "./$RELEASE" ] && [ "$@" "./$name" -ef ../current ]; then printf '%s\n' "$name"; fi
      done
    }
    old=$({ others; others !; } | tail -n +{{ params.keep | int }})
steps:
  - id: params
    assert:
      that: params.path is match('/.*[^/]') and params.name is match('[^./][^/]*$') and params.keep >= 1
      message: >-
        `path` ({{ params.path }}) must be absolute, `name` ({{ params.name }}) must be one folder's, and `keep` ({{ params.keep }}) at least 1.
  - id: current
    name: release {{ params.name }}
    ensure:
      current: |
        [ -L "$TOP/current" ] || [ ! -e "$TOP/current" ] || { echo "$TOP/current is not a link" >&2; exit 1; }
        [ -d "$TOP/current" ] || exit 0
        now=$(readlink -f "$TOP/current")
        if [ "$TOP/current" -ef "$TOP/releases/$RELEASE" ]; then echo "$RELEASE"; else echo "${now#"$TOP/releases/"}"; fi
      wanted: "{{ params.name }}"
      apply: |
        [ -d "$TOP/releases/$RELEASE" ] || { echo "$TOP/releases/$RELEASE is not a folder" >&2; exit 1; }
        # The times of the folders say which were current last.
        [ ! -d "$TOP/current" ] || touch "$TOP/current/"
        touch "$TOP/releases/$RELEASE"
        ln -sfn "$TOP/releases/$RELEASE" "$TOP/current"
  - id: prune
    name: old releases
    ensure:
      current: |
        {{ vars.list_old | raw }}
        printf %s "$old"
      wanted: ""
      apply: |
        {{ vars.list_old | raw }}
        printf '%s\n' "$old" | while IFS= read -r name; do [ -z "$name" ] || [ "./$name" -ef ../current ] || rm -rf "./$name"; done
