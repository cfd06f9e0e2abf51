- name: Wait for the readiness of {{ atalho_server }}
  ansible.builtin.uri:
    url: http://{{ atalho_host }}:{{ atalho_ops_ports[atalho_server] }}/readyz
    use_proxy: false
  register: atalho_readiness
  until: atalho_readiness.status == 200
  retries: "{{ atalho_ready_seconds }}"
  delay: 1
