# Runs atalho_server with atalho_settings. atalho_inputs are the files in /etc/atalho that it reads only at its start.
- name: Write the settings of {{ atalho_server }}
  ansible.builtin.template:
    src: settings.toml.j2
    dest: /etc/atalho/{{ atalho_server }}.toml
    group: atalho
    mode: "0640"
    validate: atalho config check --for {{ atalho_server }} --config %s

# Not by what this run has changed, since the run before may have been cut short.
- name: Look for files that have changed since the start of {{ atalho_server }}
  ansible.builtin.shell:
    cmd: |
      started=$(systemctl show --value --timestamp=unix --property ExecMainStartTimestamp atalho@{{ atalho_server }})
      find authority.pem {{ atalho_server }}.toml {{ atalho_inputs | map('quote') | join(' ') }} -newermt "${started:-@0}.999999"
    chdir: /etc/atalho
  register: atalho_newer
  changed_when: false
  check_mode: false

- name: Run {{ atalho_server }}
  ansible.builtin.systemd_service:
    name: atalho@{{ atalho_server }}
    enabled: true
    state: "{{ 'restarted' if atalho_newer.stdout else 'started' }}"

- name: Wait
  ansible.builtin.import_tasks: ready.yml
