plan: upgrade-database.yaml
inventory: {db: {hosts: {"db[1:3]": }}}
params: {version: 15.8-0+deb12u1}
given:
  - {step: replica, stdout: "true"}
  - {step: replica, hosts: db2, stdout: "false"}

cases:
  - name: the replicas go one at a time, and then the primary
    expect:
      status: ok
      ran: {replicas: [db1, db3], primary: db2}
      most_at_once: {replicas: 1}
      order: [replicas, primary]

  - name: two primaries stop it before any change
    given:
      - {step: replica, hosts: db1, stdout: "false"}
    expect:
      status: failed
      ran: {replicas: [], primary: []}

  - name: a replica that does not catch up is the last to be touched
    given:
      - {step: Wait until it has caught up, stdout: "streaming|f"}
    expect:
      ran: {replicas: db1, primary: []}

  - name: without approval the primary is not changed
    given:
      - {step: Ask, approved: false}
    expect:
      status: failed
      changed: {primary: []}
