plan: ../destroy.yaml
inventory: hosts.yaml
params: {node: /node/}
given:
  - {step: existing, stdout: "a1\na2\nb1\n"}

cases:
  - name: the VMs that exist are removed, and every key is forgotten, one at a time
    expect:
      status: ok
      ran: {remove: [a1, a2, b1], forget: all}
      most_at_once: {destroy: 2, forget: 1}

  - name: a key is forgotten only once its VM is gone
    for_every_failure: true
    expect:
      that: not steps.forget.ok or steps.remove.ok or steps.remove.skipped
