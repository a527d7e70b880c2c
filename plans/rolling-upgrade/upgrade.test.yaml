plan: upgrade.yaml
inventory:
  web: {hosts: {"web[1:8]": }}
  lb: {hosts: {"lb[1:2]": }}
params: {version: "2", url: "https://example.com/2.tar.gz"}
given:
  - {step: previous, stdout: /srv/app/releases/1}

cases:
  - name: the canary goes first, and a quarter is out of service at most
    expect:
      status: ok
      order: [{step: enable, hosts: web1}, {step: drain, hosts: "web[2-8]"}]
      most_at_once: {roll: 2}
      command: {health: {hosts: web3, contains: "http://web3:8080/health"}}

  - name: a bad canary is rolled back, and stops the rollout
    given:
      - {step: health, hosts: web1, exit_code: 22}
    expect:
      hosts: {web1: failed, "web[2-8]": stopped}
      ran: {switch: web1, rollback: web1, enable_again: web1}

  - name: a slow start is no failure
    given:
      - {step: health, attempts: [{exit_code: 7}, {exit_code: 7}, {exit_code: 0}]}
    expect:
      status: ok
      ran: {rollback: []}

  - name: no server stays drained
    for_every_failure: true
    expect:
      that: steps.drain.status == 'not_run' or steps.enable.ok or steps.enable_again.ok

  - name: a server that is unhealthy on the old release too stays out of service
    given:
      - {step: health, hosts: web1, failed: true}
      - {step: health_again, failed: true}
    expect:
      ran: {drain_again: web1, enable: [], enable_again: []}
