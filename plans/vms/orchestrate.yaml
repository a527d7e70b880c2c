description: Provision the VMs of a compute node, then post-provision them

params:
  node: {description: "The compute node, or a /regex/ for several"}
  list: {type: string, default: null, description: "Prints the names of the node's VMs, in place of vm_list"}
  create: {type: string, default: null, description: "Creates and starts $VM on the node, in place of vm_create"}
  configure: {type: string, default: null, description: "Runs once on a new VM, in place of vm_configure"}
  public_keys: {default: cat ~/.ssh/*.pub, description: Prints the controller's public keys}
  hook: {type: string, default: null, description: "Runs on each VM, in place of vm_hook"}

targets: vms and node={{ params.node }}

steps:
  - id: provision
    plan: provision.yaml
    with:
      node: "{{ params.node }}"
      list: "{{ params.list }}"
      create: "{{ params.create }}"
      configure: "{{ params.configure }}"
      public_keys: "{{ params.public_keys }}"

  - id: post_provision
    plan: post_provision.yaml
    with:
      node: "{{ params.node }}"
      hook: "{{ params.hook }}"
