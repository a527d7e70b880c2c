plan: nightly-backup.yaml
inventory: {all: {hosts: {"web[01:30]": }}}

cases:
  - name: ten hosts are backed up at once
    expect:
      status: ok
      most_at_once: {archive: 10}

  - name: a host that fails keeps its old archives, and stops no other
    given:
      - {step: fetch, hosts: web01, failed: true}
      - {hosts: web02, unreachable: true}
    expect:
      hosts: {web01: failed, web02: unreachable, "web[03-30]": ok}
      ran: {prune: "web[03-30]", Summary: localhost}

  - name: no host keeps its copy
    for_every_failure: true
    expect:
      ran: {"Remove the host's copy": all}
