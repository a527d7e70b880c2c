nodes:
  hosts:
    node[1:2]:
vms:
  vars: {kind: kvm, vm_list: list-vms, vm_create: create-vm, vm_destroy: destroy-vm, vm_configure: configure-vm}
  hosts:
    a[1:3]: {node: node1}
    b[1:3]: {node: node2}
