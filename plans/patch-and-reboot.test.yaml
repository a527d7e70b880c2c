plan: patch-and-reboot.yaml
inventory:
  a: {hosts: {"a[1:3]": }, vars: {rack: a}}
  b: {hosts: {"b[1:3]": }, vars: {rack: b}}
params: {hosts: all}
given:
  - {facts: {os: {family: debian}}}
  - {step: asked, exit_code: 1}

cases:
  - name: a rack has one host out at most, and only a host that asks is rebooted
    given:
      - {step: asked, hosts: b2, exit_code: 0}
    expect:
      status: ok
      most_at_once: {roll: 2}
      ran: {reboot: b2}

  - name: any update reboots a host that is not Debian
    given:
      - {hosts: b, facts: {os: {family: redhat}}}
      - {step: patch, hosts: b1, changed: false}
    expect:
      ran: {reboot: "b[2-3]"}

  - name: no host is touched while one is unhealthy
    given:
      - {step: Check health first, hosts: b3, failed: true}
    expect:
      ran: {Drain: []}

  - name: a canary that does not come back stays drained, and is the only one
    params: {reboot: always}
    given:
      - {step: reboot, hosts: a1, duration: 1h}
    expect:
      status: failed
      ran: {Drain: a1, Enable: []}
