# Your hosts, in Ansible's format. Try: sortie hosts; sortie exec all -- uptime
all:
  children:
    local:
      hosts:
        here: {sortie_connection: local}
    # web:
    #   hosts:
    #     web[01:03].example.com:
    #   vars:
    #     ansible_user: ops
