description: A service, a port, a source or a rich rule in a zone of firewalld, now and at boot.
params:
  service: {type: string, default: null, description: Such as https}
  port: {type: string, default: null, description: Such as 8080/tcp}
  source: {type: string, default: null, description: An address or a network}
  rich_rule: {type: string, default: null}
  zone: {type: string, default: null, description: The default is the host's default zone}
  state: {choices: [present, absent], default: present}
vars:
  given: "{{ ['service', 'port', 'source', 'rich_rule'] | select('in', params | dict2items | selectattr('value') | map(attribute='key') | list) | list }}"
  rule: "{{ vars.given[0] | replace('_', '-') }}={{ params[vars.given[0]] }}"
  zone: "{{ ['--zone=' ~ params.zone] if params.zone else [] }}"
  functions: |
    is_running() { firewall-cmd --state >/dev/null 2>&1; }
    # The offline program has another name for this one option.
    at_boot() {
      if is_running; then
        firewall-cmd --permanent "$@"
      else
        case $1 in --remove-service=*) option=--remove-service-from-zone=${1#*=} ;; *) option=$1 ;; esac
        shift
        firewall-offline-cmd "$option" "$@"
      fi
    }
steps:
  - id: params
    assert:
      that: vars.given | length == 1
      message: Give one of `service`, `port`, `source` and `rich_rule`.
  - id: rule
    ensure:
      current: |
        {{ vars.functions | raw }}
        state() {
          said=$("$@" --query-{{ vars.rule }} {{ vars.zone }}) || [ "$said" = no ] || exit
          if [ "$said" = yes ]; then echo present; else echo absent; fi
        }
        boot=$(state at_boot) now=$boot
        if is_running; then now=$(state firewall-cmd); fi
        if [ "$now" = "$boot" ]; then echo "$now"; else echo "$now now, $boot at boot"; fi
      wanted: "{{ params.state }}"
      apply: |
        {{ vars.functions | raw }}
        set -- --{{ 'add' if params.state == 'present' else 'remove' }}-{{ vars.rule }} {{ vars.zone }}
        at_boot "$@"
        if is_running; then firewall-cmd "$@"; fi
