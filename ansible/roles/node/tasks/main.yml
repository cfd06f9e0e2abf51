- name: Check that the others will know its port
  ansible.builtin.assert:
    that: "'listen' not in node_settings"
    fail_msg: Set node_port and node_is_public, not listen.
    quiet: true

- name: Get a key
  ansible.builtin.import_role:
    name: atalho
    tasks_from: key

- name: Install the certificates, which needs no restart
  ansible.builtin.copy:
    content: "{{ item.value }}"
    dest: /etc/atalho/tls/{{ item.key }}.pem
    group: atalho
    mode: "0640"
    validate: atalho config check --for node --tls-certificates %s
  loop: "{{ node_certificates | dict2items }}"
  no_log: true

- name: Run the node
  ansible.builtin.import_role:
    name: atalho
    tasks_from: server
  vars:
    atalho_server: node
    atalho_settings: "{{ node_own_settings | combine(node_plain_settings, node_tls_settings, node_settings) }}"
    atalho_inputs: [node.key]

- name: Probe
  ansible.builtin.import_role:
    name: atalho
    tasks_from: probe
  when: not ansible_check_mode
