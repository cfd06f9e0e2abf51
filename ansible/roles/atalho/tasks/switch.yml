# Installs atalho_release, and restarts this host's servers into it.
- name: Install the package {{ atalho_release }}
  ansible.builtin.apt:
    deb: "{{ atalho_cache }}/{{ atalho_release }}.deb"
    allow_downgrade: true
    install_recommends: false
    # The package would restart them itself, and not tell of a failure.
    policy_rc_d: 101

- name: Restart
  ansible.builtin.systemd_service:
    name: atalho@{{ item }}
    state: restarted
  loop: "{{ atalho_servers }}"

- name: Wait for each server
  ansible.builtin.include_tasks: ready.yml
  loop: "{{ atalho_servers }}"
  loop_control:
    loop_var: atalho_server

- name: Probe
  ansible.builtin.import_tasks: probe.yml
