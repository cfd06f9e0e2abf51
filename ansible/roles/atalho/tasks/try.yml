- name: Find a control plane
  ansible.builtin.import_tasks: find.yml
  vars:
    atalho_kind: control
    atalho_candidates: "{{ atalho_controls }}"
  when: "'control' not in group_names"

- name: Find a node
  ansible.builtin.import_tasks: find.yml
  vars:
    atalho_kind: node
    atalho_candidates: "{{ atalho_nodes }}"
  when: "'node' not in group_names"

- name: Undo an upgrade that was cut short
  ansible.builtin.import_tasks: switch.yml
  vars:
    atalho_release: current
  when: atalho_versions.stdout_lines | unique | length > 1

- name: End here, if that was all
  ansible.builtin.meta: end_host
  when: atalho_next.stat.checksum == atalho_current.stat.checksum

- name: See that all works now, so that a failure is the release's
  ansible.builtin.import_tasks: probe.yml

- name: Bring the package
  ansible.builtin.import_tasks: stage.yml

- name: Check that its version is another, since apt would not install it otherwise
  ansible.builtin.command:
    cmd: dpkg-deb --show {{ atalho_cache }}/next.deb
  register: atalho_version
  changed_when: false
  failed_when: atalho_version.rc != 0 or atalho_version.stdout == atalho_versions.stdout_lines[0]

- name: Have the new program check the settings, before it replaces anything
  ansible.builtin.shell:
    cmd: |
      set -euo pipefail
      folder=$(mktemp -d -p {{ atalho_cache }})
      trap 'rm -r "$folder"' EXIT
      dpkg-deb --extract {{ atalho_cache }}/next.deb "$folder"
      "$folder/usr/bin/atalho" config check --for {{ item }} --config /etc/atalho/{{ item }}.toml
    executable: /bin/bash
  loop: "{{ atalho_servers }}"
  changed_when: false

- name: Upgrade, or roll back
  block:
    - name: Switch to the new release
      ansible.builtin.import_tasks: switch.yml
      vars:
        atalho_release: next

    - name: Watch the canary
      when: inventory_hostname == ansible_play_hosts_all[0] and atalho_servers | length > 0
      block:
        - name: See that no server ends meanwhile
          ansible.builtin.shell:
            cmd: |
              runs() { systemctl show --property InvocationID --property ActiveState{% for server in atalho_servers %} atalho@{{ server }}{% endfor %}; }
              before=$(runs)
              sleep {{ atalho_canary_seconds | int }}
              test "$(runs)" = "$before"
          changed_when: false

        - name: Probe again
          ansible.builtin.import_tasks: probe.yml

    - name: Keep the new release
      ansible.builtin.import_tasks: keep.yml
  rescue:
    - name: Note what failed
      ansible.builtin.set_fact:
        atalho_failure: "{{ ansible_failed_task.name }}"

    - name: Switch back
      ansible.builtin.import_tasks: switch.yml
      vars:
        atalho_release: current

    - name: Stop the upgrade
      ansible.builtin.fail:
        msg: The new release failed at "{{ atalho_failure }}". {{ inventory_hostname }} is rolled back, and works.
