description: Check that the VMs of a compute node answer, and run a hook on each

params:
  node: {description: "The compute node, or a /regex/ for several"}
  hook: {type: string, default: null, description: "Runs on each VM, in place of vm_hook"}

vars:
  hook: "{{ params.hook or host.vars.vm_hook | default(none) }}"

targets: vms and node={{ params.node }}

steps:
  - id: ping
    ping: true

  - id: hook
    if: vars.hook is not none
    sudo: true
    env:
      VM: "{{ host.name }}"
      ADDRESS: "{{ host.address }}"
      NODE: "{{ host.vars.node }}"
      KIND: "{{ host.vars.kind }}"
    run: "{{ vars.hook | raw }}"
