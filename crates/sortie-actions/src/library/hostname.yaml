description: The host's name, now and at boot.
params:
  name: {description: The name}
steps:
  - id: params
    assert:
      that: params.name is match('[A-Za-z0-9][A-Za-z0-9.-]{0,63}$')
      message: A host name has up to 64 letters, digits, dots and hyphens.
  - id: now
    ensure:
      current: uname -n
      wanted: "{{ params.name }}"
      apply: if command -v hostname >/dev/null; then hostname {{ params.name }}; else hostnamectl set-hostname {{ params.name }}; fi
  - id: boot
    copy: {content: "{{ params.name }}\n", dest: /etc/hostname}
