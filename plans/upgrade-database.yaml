# For Debian's and Ubuntu's packages. There is no failover: writes stop while the primary restarts.
description: Install a minor release of PostgreSQL on each replica in turn, and then on the primary

params:
  version: {description: "The package's version, such as 15.8-0+deb12u1"}
  package: {default: postgresql-15, description: The server's package}
  cluster: {type: selector, default: db, description: One primary and its streaming replicas}
  checks: {default: 120, description: "How many checks, 5s apart, a server has to pass one"}

targets: "{{ params.cluster }}"
sudo: postgres

vars:
  primaries: "{{ steps.replica.hosts | dict2items | rejectattr('value.value') | map(attribute='key') | list }}"

steps:
  # Ask the servers: after a failover, the inventory may be wrong.
  - id: replica
    name: Find the primary
    run: psql -XAtc 'select to_json(pg_is_in_recovery())'
    parse: json
    read_only: true
  - name: Expect one primary
    assert:
      that: vars.primaries | length == 1
      message: "Expected one primary, but found {{ vars.primaries }}."
  - &streaming
    name: Check replication first
    if: steps.replica.value
    run: >-
      psql -XAtc "select status,
      coalesce(latest_end_lsn, receive_start_lsn) - pg_last_wal_replay_lsn() < 16 * 1024 * 1024
      from pg_stat_wal_receiver"
    # A replica must be streaming, and less than one WAL file behind. An idle primary may have sent no position yet.
    fail_if: result.stdout != 'streaming|t'
    read_only: true

  - id: replicas
    if: steps.replica.value
    barrier: true
    concurrency: 1
    lock: maintenance
    steps:
      - &install
        name: Install
        package: {name: "{{ params.package }}", version: "{{ params.version }}", update: true}
        sudo: true
      # This is skipped if the server already runs the binary that is on disk: the package may have restarted it.
      - &restart
        name: Restart
        service: {name: postgresql, state: restarted}
        unless: test -e "$(readlink "/proc/$(pgrep -oxu postgres postgres)/exe")"
        sudo: true
      - <<: *streaming
        name: Wait until it has caught up
        retry: &patiently {attempts: "{{ params.checks }}", delay: 5s}

  - id: primary
    if: not steps.replica.value
    barrier: true
    lock: maintenance
    steps:
      - name: Ask
        approve: The replicas are done. Upgrade the primary, {{ host.name }}?
      - *install
      - *restart
      - name: Check that it takes writes
        run: psql -XAtc 'select txid_current()'
        changed_if: false
        retry: *patiently

  - <<: *streaming
    name: Wait until the replicas follow again
    retry: *patiently
    barrier: true
