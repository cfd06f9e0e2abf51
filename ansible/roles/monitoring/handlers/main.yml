- name: Restart Prometheus
  ansible.builtin.systemd_service:
    name: prometheus
    state: restarted

- name: Restart Grafana
  ansible.builtin.systemd_service:
    name: grafana-server
    state: restarted
