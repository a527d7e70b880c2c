description: Destroy the VMs of a compute node, and forget their host keys

params:
  node: {description: "The compute node, or a /regex/ for several"}
  list: {type: string, default: null, description: "Prints the names of the node's VMs, in place of vm_list"}
  destroy: {type: string, default: null, description: "Stops and removes $VM on the node, in place of vm_destroy"}
  forget: {default: ssh-keygen -f ~/.ssh/known_hosts -R "$VM", description: Removes its host key on the controller}

targets: vms and node={{ params.node }}

env:
  VM: "{{ host.name }}"
  ADDRESS: "{{ host.address }}"
  NODE: "{{ host.vars.node }}"
  KIND: "{{ host.vars.kind }}"

steps:
  - id: destroy
    delegate: "{{ host.vars.node }}"
    sudo: true
    concurrency: {max: 1, per: host.vars.node}
    lock: {name: vms, host: "{{ host.vars.node }}"}
    steps:
      - id: existing
        run: "{{ (params.list or host.vars.vm_list) | raw }}"
        parse: lines
        read_only: true
      - id: remove
        if: host.name in steps.existing.value
        run: "{{ (params.destroy or host.vars.vm_destroy) | raw }}"
      # This is inside the group, so that a run that stops early still forgets each VM that it removed.
      - id: forget
        delegate: localhost
        sudo: false
        # ssh-keygen rewrites the whole file.
        concurrency: 1
        run: "{{ params.forget | raw }}"
        idempotent: true
