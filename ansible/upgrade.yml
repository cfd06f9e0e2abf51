# Installs atalho_package, first on one node, the canary. A host on which it fails is rolled back,
# and no other is touched after that.
- name: Upgrade the nodes
  hosts: node:!control
  become: true
  gather_facts: false
  serial: [1, "{{ batch | default(1) }}"]
  max_fail_percentage: 0
  tasks:
    - name: Upgrade this node
      ansible.builtin.import_role:
        name: atalho
        tasks_from: upgrade

- name: Upgrade the control planes, and any node beside them
  hosts: control
  become: true
  gather_facts: false
  serial: 1
  tasks:
    - name: Upgrade this host
      ansible.builtin.import_role:
        name: atalho
        tasks_from: upgrade

- name: Upgrade the edges' client
  hosts: edge:!node:!control
  become: true
  gather_facts: false
  serial: 1
  tasks:
    - name: Upgrade this edge
      ansible.builtin.import_role:
        name: atalho
        tasks_from: upgrade
