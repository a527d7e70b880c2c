plan: tour.yaml
given:
  - {step: scratch, stdout: /tmp/scratch}
  - {step: disk, stdout: "1000"}
  - {step: migrate, value: {schema: 42}}

cases:
  - name: the database is migrated before the canary, and a rack has one host out at most
    expect:
      status: ok
      order: [prepare, migrate, roll]
      most_at_once: {roll: 2}
      command: {start: {contains: "42"}}

  - name: a full disk stops the rollout
    given:
      - {step: disk, hosts: web3, stdout: "0"}
    expect:
      failed: {Check both branches: web3}
      ran: {migrate: [], start: []}

  - name: no scratch folder is left
    for_every_failure: true
    expect:
      status: failed
      that: {hosts: web, that: steps.scratch.ok == steps.clean_up.ok}
