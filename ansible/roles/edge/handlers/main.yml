- name: Restart Varnish
  ansible.builtin.systemd_service:
    name: varnish
    state: restarted
    daemon_reload: true
  register: edge_restart

- name: Reload Varnish
  ansible.builtin.systemd_service:
    name: varnish
    state: reloaded
  when: edge_restart is not defined

- name: Restart the log
  ansible.builtin.systemd_service:
    name: varnishncsa
    state: restarted
    daemon_reload: true

- name: Reload hitch
  ansible.builtin.systemd_service:
    name: hitch
    state: reloaded
