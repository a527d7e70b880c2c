description: One key of an INI file. Every other line stays as it is.
params:
  path: {description: "The file, which is made if it is missing"}
  section: {type: string, default: null, description: "Without it, the key is above the first section"}
  key: {type: string}
  value: {type: string, default: null}
  state: {choices: [present, absent], default: present}
env:
  INI_SECTION: "{{ params.section or '' }}"
  INI_KEY: "{{ params.key }}"
  INI_VALUE: "{{ params.value if params.state == 'present' else none }}"
  LC_ALL: C
vars:
  locate: |
    file={{ params.path | quote }}
    case $file in '~/'*) file=$HOME${file#?} ;; /*) ;; *) file=$PWD/$file ;; esac
  # For each line, this awk code sets `inside` if it is in the section, and `is_key` and `value` if it sets the key.
  # A colon may be part of a key, as in Samba's `recycle:versions = yes`. `open` is one longer than the key's indent
  # while a deeper line could continue its value.
  read: |
    function trim(text) { gsub(/^[ \t]+|[ \t\r]+$/, "", text); return text }
    BEGIN { section = ENVIRON["INI_SECTION"]; key = ENVIRON["INI_KEY"]; inside = section == "" }
    {
      line = $0
      if (NR == 1) sub(/^\357\273\277/, "", line)
      line = trim(line)
      if (line ~ /^\[.*\]/) inside = trim(substr(line, 2, index(line, "]") - 2)) == section ""
      rest = trim(substr(line, length(key) + 1))
      is_key = inside && index(line, key) == 1 && rest ~ /^(=|$|:[ \t]|:[^=]*$)/
      value = trim(substr(rest, 2))
      match($0, /^[ \t]*/)
      if (open != "" && RLENGTH > length(open) - 1 && line !~ /^([#;[]|$)/ && (is_empty || line !~ /=/)) {
        print key " has a value of several lines" | "cat >&2"
        exit 1
      }
      if (line !~ /^([#;]|$)/) open = is_key ? substr($0, 1, RLENGTH) "." : ""
      if (is_key) { indent = substr($0, 1, RLENGTH); is_empty = rest ~ /^[=:]$/ }
    }
  write: |
    /\r$/ { ending = "\r" }
    { lines[NR] = $0 }
    is_key { old[NR] = 1; last = NR }
    inside && line != "" { end = NR }
    END {
      is_wanted = "INI_VALUE" in ENVIRON
      new = indent key " = " trim(ENVIRON["INI_VALUE"]) ending
      at = last ? last : end
      if (is_wanted && !at && section == "") print new
      for (n = 1; n <= NR; n++) {
        if (!(n in old)) print lines[n] (lines[n] ~ /\r$/ || n < NR ? "" : ending)
        if (is_wanted && n == at) print new
      }
      if (is_wanted && !at && section != "") print "[" section "]" ending "\n" new
    }
steps:
  - id: params
    assert:
      that: params.state == 'absent' or (params.value is not none and '\n' not in params.value | trim)
      message: Give a `value` of one line, or `state` absent.
  - id: names
    assert:
      that: params.key is match('[^\\[#;=\\s]([^=\\n]*[^=\\s])?$') and (params.section or '') is not search('[\\[\\]\\n]|^\\s|\\s$')
      message: "`key` ({{ params.key }}) can't hold `=`, and `section` ({{ params.section or '' }}) is written without brackets."
  - id: key
    name: "{{ params.key }} in {{ params.path }}"
    ensure:
      # The old value of a file that other users can't read is not shown.
      current: |
        {{ vars.locate | raw }}
        [ -e "$file" ] || exit 0
        folder=$(readlink -f "$file")
        closed=$(find "$folder" -prune ! -perm -004)
        while folder=${folder%/*} && [ -n "$folder" ]; do closed=$closed$(find "$folder" -prune ! -perm -001); done
        CLOSED=$closed awk {{ vars.read }}'
          is_key && ENVIRON["CLOSED"] != "" && value "" != trim(ENVIRON["INI_VALUE"]) { value = "(a private value)" }
          is_key { print key " = " value }' <"$file"
      wanted: "{{ params.key ~ ' = ' ~ params.value | trim if params.state == 'present' else '' }}"
      apply: |
        {{ vars.locate | raw }}
        mkdir -p "${file%/*}/"
        file=$(readlink -f "$file")
        new=$(mktemp "$file.XXXXXX")
        trap 'rm -f "$new"' EXIT
        if [ -e "$file" ]; then cp -p "$file" "$new" && old=$file; else chmod 644 "$new" && old=/dev/null; fi
        awk {{ vars.read ~ vars.write }} <"$old" >"$new"
        sync "$new"
        mv -f "$new" "$file"
