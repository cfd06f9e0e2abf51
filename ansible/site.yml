# Sets the fleet up, or applies a change of settings. It upgrades nothing: upgrade.yml does.
# Hosts take turns, so that a bad setting stops at the first.
- name: Tune the hosts that visitors reach
  hosts: node:edge
  become: true
  gather_facts: false
  roles: [tuning]

- name: Set up the control planes
  hosts: control
  become: true
  gather_facts: false
  serial: 1
  roles: [control]

- name: Set up the nodes
  hosts: node
  become: true
  gather_facts: false
  serial: [1, "{{ batch | default(1) }}"]
  max_fail_percentage: 0
  roles: [node]

- name: Set up the edges
  hosts: edge
  become: true
  gather_facts: false
  serial: 1
  roles: [edge]

- name: Set up monitoring
  hosts: monitoring
  become: true
  gather_facts: false
  roles: [monitoring]
