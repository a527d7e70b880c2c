description: A rule of ufw. It does not turn ufw on.
params:
  rule: {choices: [allow, deny, reject, limit], default: allow}
  port: {type: string, default: null, description: "A port, a range such as 6000:6007, or several with commas"}
  proto: {choices: [any, tcp, udp], default: any}
  from: {default: any, description: An address or a network}
  to: {default: any, description: An address or a network}
  direction: {choices: [in, out], default: in}
  state: {choices: [present, absent], default: present}
env: {LC_ALL: C}
vars:
  rule: >-
    {{ [params.rule, params.direction, 'from', params.from, 'to', params.to]
       + (['port', params.port] if params.port is not none else [])
       + (['proto', params.proto] if params.proto != 'any' else []) }}
  delete: "{{ ['delete'] if params.state == 'absent' else [] }}"
steps:
  - id: params
    assert:
      that: params.port is not none or params.from != 'any' or params.to != 'any'
      message: Give `port`, `from` or `to`, since the rule would be for all traffic.
  - id: rule
    name: ufw {{ params.rule }}
    ensure:
      # A dry run prints the rules only if they would change, which may be only in a comment.
      current: |
        said=$(ufw --dry-run {{ vars.rule }})
        rules() { sed -n '/^### tuple ### /{s/ comment=.*//;p;}' "$@"; }
        stored=$(rules /etc/ufw/user.rules /etc/ufw/user6.rules)
        new=$(printf '%s\n' "$said" | rules | { grep -vxF -e "$stored" || true; })
        # A rule that is to go counts as there even if it is stored only for IPv4 or only for IPv6.
        case {{ params.state }}:$said in absent:*'Skipping adding existing rule'*) new='' ;; esac
        if [ -n "$new" ]; then echo absent; else echo present; fi
      wanted: "{{ params.state }}"
      apply: ufw {{ vars.delete + vars.rule }}
