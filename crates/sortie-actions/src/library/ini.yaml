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
  # For each line, this awk code sets `inside` if it is in the section, and `is_key` and `value` if it sets the key.
  read: |
    function trim(text) { gsub(/^[ \t]+|[ \t\r]+$/, "", text); return text }
    BEGIN { section = ENVIRON["INI_SECTION"]; key = ENVIRON["INI_KEY"]; inside = section == "" }
    {
      line = $0
      if (NR == 1) sub(/^\357\273\277/, "", line)
      line = trim(line)
      if (line ~ /^\[.*\]/) inside = trim(substr(line, 2, index(line, "]") - 2)) == section ""
      equals = index(line, "=")
      is_key = inside && (equals ? trim(substr(line, 1, equals - 1)) : line) == key ""
      value = equals ? trim(substr(line, equals + 1)) : ""
    }
  write: |
    /\r$/ { ending = "\r" }
    { lines[NR] = $0 }
    is_key { old[NR] = 1; last = NR }
    inside && line != "" { end = NR }
    END {
      is_wanted = "INI_VALUE" in ENVIRON
      new = key " = " trim(ENVIRON["INI_VALUE"]) ending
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
  - id: key
    name: "{{ params.key }} in {{ params.path }}"
    ensure:
      current: |
        [ ! -e {{ params.path }} ] || awk {{ vars.read }}' is_key { print key " = " value }' <{{ params.path }}
      wanted: "{{ params.key ~ ' = ' ~ params.value | trim if params.state == 'present' else '' }}"
      apply: |
        mkdir -p "$(dirname {{ params.path }})"
        file=$(readlink -f {{ params.path }})
        new=$(mktemp "$file.XXXXXX")
        trap 'rm -f "$new"' EXIT
        if [ -e "$file" ]; then cp -p "$file" "$new" && old=$file; else chmod 644 "$new" && old=/dev/null; fi
        awk {{ vars.read ~ vars.write }} <"$old" >"$new"
        sync "$new"
        mv -f "$new" "$file"
