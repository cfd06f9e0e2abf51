# Sets atalho_found[atalho_kind] to the first of atalho_candidates on which that server is ready.
- name: Ask who is ready, of the kind {{ atalho_kind }}
  ansible.builtin.uri:
    url: http://{{ atalho_fleet[item].host }}:{{ atalho_ops_ports[atalho_kind] }}/readyz
    timeout: 3
    use_proxy: false
  loop: "{{ atalho_candidates[:8] }}"
  register: atalho_asked
  failed_when: false
  check_mode: false

- name: Take the first
  vars:
    atalho_ready: "{{ atalho_asked.results | selectattr('status', 'eq', 200) | map(attribute='item') | list }}"
  block:
    - name: Check that there is one
      ansible.builtin.assert:
        that: atalho_ready | length > 0
        fail_msg: No {{ atalho_kind }} is ready on any of {{ atalho_candidates[:8] | join(', ') }}.
        quiet: true

    - name: Remember it
      ansible.builtin.set_fact:
        atalho_found: "{{ atalho_found | default({}) | combine({atalho_kind: atalho_ready[0]}) }}"
