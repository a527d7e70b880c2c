plan: ../provision.yaml
inventory: hosts.yaml
params: {node: /node/}
given:
  - {step: existing, stdout: "a1\n"}
  - {step: public, stdout: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGb1xJq3Jx0ZqGJ4cS0mKQ7r0pWc7o9m1nq0u5Yb2cDe ops}

cases:
  - name: each node creates its missing VMs one at a time
    expect:
      status: ok
      ran: {make: vms and not a1}
      most_at_once: {create: 2}
      file: {mark: {hosts: b1, is: node2}}

  - name: a VM that is configured is left alone
    given:
      - {step: configure, hosts: a1, skipped: true}
    expect:
      ran: {configure: vms and not a1}
