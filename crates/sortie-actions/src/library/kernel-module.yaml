description: A kernel module, now and at boot.
params:
  name: {description: The module}
  state: {choices: [present, absent], default: present}
steps:
  - id: now
    name: module {{ params.name }}
    ensure:
      current: |
        name={{ params.name | replace('-', '_') }}
        built_in=/lib/modules/$(uname -r)/modules.builtin
        if [ -d "/sys/module/$name" ] || { [ -f "$built_in" ] && tr - _ <"$built_in" | grep -qF "/$name.ko"; }; then
          echo present
        else
          echo absent
        fi
      wanted: "{{ params.state }}"
      apply: modprobe {{ ['-r'] if params.state == 'absent' else [] }} -- {{ params.name }}
  - id: boot
    line: {path: "/etc/modules-load.d/{{ params.name }}.conf", line: "{{ params.name }}", state: "{{ params.state }}"}
