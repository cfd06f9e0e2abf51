# Gives this host a key of its own with the role of node, unless it has one that is not revoked.
- name: Find a control plane
  ansible.builtin.import_tasks: find.yml
  vars:
    atalho_kind: control
    atalho_candidates: "{{ atalho_controls }}"

- name: Read the id of this host's key
  ansible.builtin.command:
    cmd: cut -d _ -f 2 /etc/atalho/node.key
  register: atalho_key_id
  changed_when: false
  failed_when: false
  check_mode: false

- name: List the fleet's keys
  ansible.builtin.command:
    cmd: atalho key list --owner fleet --limit 100000 --json
  environment: "{{ atalho_as_admin }}"
  delegate_to: "{{ atalho_found.control }}"
  register: atalho_keys
  changed_when: false
  check_mode: false

- name: Create a key
  ansible.builtin.command:
    argv: [atalho, key, create, --owner, fleet, --role, node, --name, "{{ inventory_hostname }}"]
  environment: "{{ atalho_as_admin }}"
  delegate_to: "{{ atalho_found.control }}"
  when: atalho_key_id.stdout not in (atalho_keys.stdout | from_json)['keys'] | rejectattr('revoked_at') | map(attribute='id')
  register: atalho_key
  changed_when: true
  no_log: true

- name: Install the key
  ansible.builtin.copy:
    content: "{{ atalho_key.stdout }}\n"
    dest: /etc/atalho/node.key
    group: atalho
    mode: "0640"
  when: atalho_key is not skipped
  no_log: true
