- name: Learn the fleet's addresses
  ansible.builtin.include_vars:
    file: "{{ role_path }}/../atalho/vars/main.yml"

- name: Install Prometheus
  ansible.builtin.apt:
    name: prometheus
    install_recommends: false
    cache_valid_time: 86400
    policy_rc_d: 101

- name: Install the alerts
  ansible.builtin.copy:
    src: alerts.yml
    dest: /etc/prometheus/atalho.yml
    mode: "0644"
    validate: promtool check rules %s
  notify: Restart Prometheus

- name: Name the fleet
  ansible.builtin.template:
    src: prometheus.yml.j2
    dest: /etc/prometheus/prometheus.yml
    mode: "0644"
    validate: promtool check config %s
  notify: Restart Prometheus

- name: Set its address
  ansible.builtin.copy:
    content: |
      ARGS="--web.listen-address={{ monitoring_listen }}"
    dest: /etc/default/prometheus
    mode: "0644"
  notify: Restart Prometheus

- name: Run it
  ansible.builtin.systemd_service:
    name: prometheus
    enabled: true
    state: started

- name: Look for Grafana, which Debian does not have
  ansible.builtin.stat:
    path: /etc/grafana/provisioning
  register: monitoring_grafana

- name: Give Grafana the dashboard
  when: monitoring_grafana.stat.exists
  block:
    - name: Install it
      ansible.builtin.copy:
        src: dashboard.json
        dest: /etc/grafana/atalho/
        mode: "0644"

    - name: Name it and its source
      ansible.builtin.copy:
        content: "{{ item.value | combine({'apiVersion': 1}) | to_nice_yaml }}"
        dest: /etc/grafana/provisioning/{{ item.key }}/atalho.yml
        mode: "0644"
      with_dict:
        dashboards:
          providers: [{name: atalho, options: {path: /etc/grafana/atalho}}]
        datasources:
          datasources: [{name: atalho, type: prometheus, access: proxy, url: "http://{{ monitoring_listen }}"}]
      notify: Restart Grafana
