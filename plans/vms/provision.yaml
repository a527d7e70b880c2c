description: Create the VMs of a compute node, and give them their first configuration

params:
  node: {description: "The compute node, or a /regex/ for several"}
  list: {type: string, default: null, description: "Prints the names of the node's VMs, in place of vm_list"}
  create: {type: string, default: null, description: "Creates and starts $VM on the node, in place of vm_create"}
  configure: {type: string, default: null, description: "Runs once on a new VM, in place of vm_configure"}
  public_keys: {default: cat ~/.ssh/*.pub, description: Prints the controller's public keys}

targets: vms and node={{ params.node }}

env:
  VM: "{{ host.name }}"
  ADDRESS: "{{ host.address }}"
  NODE: "{{ host.vars.node }}"
  KIND: "{{ host.vars.kind }}"

steps:
  - id: create
    delegate: "{{ host.vars.node }}"
    sudo: true
    # `concurrency` queues this run's VMs. The lock keeps other runs out too.
    concurrency: {max: 1, per: host.vars.node}
    lock: {name: vms, host: "{{ host.vars.node }}"}
    steps:
      - id: existing
        run: "{{ (params.list or host.vars.vm_list) | raw }}"
        parse: lines
        read_only: true
      - id: make
        if: host.name not in steps.existing.value
        run: "{{ (params.create or host.vars.vm_create) | raw }}"

  - id: wait
    wait: {ssh: true}

  - id: mark
    sudo: true
    foreach: [node, kind]
    copy: {dest: "/etc/vm-{{ item }}", content: "{{ host.vars[item] }}\n", mode: 0644}

  - id: keys
    steps:
      - id: public
        delegate: localhost
        run: "{{ params.public_keys | raw }}"
        parse: lines
        read_only: true
      - id: authorize
        foreach: steps.public.value
        authorized_key: {key: "{{ item }}"}

  - id: configure
    sudo: true
    run: "{{ (params.configure or host.vars.vm_configure) | raw }}"
    marker: /etc/vm-configured
