- name: Look at the release that works here
  ansible.builtin.stat:
    path: "{{ atalho_cache }}/current.deb"
  register: atalho_current
  failed_when: not atalho_current.stat.exists

- name: Look at the new one
  ansible.builtin.stat:
    path: "{{ atalho_package }}"
  delegate_to: localhost
  become: false
  register: atalho_next
  failed_when: not atalho_next.stat.exists

- name: See whether another than that which works is installed
  ansible.builtin.shell:
    cmd: dpkg-deb --show {{ atalho_cache }}/current.deb && dpkg-query --show atalho
  register: atalho_versions
  changed_when: false

- name: Go on, if there is anything to do
  when: atalho_next.stat.checksum != atalho_current.stat.checksum or atalho_versions.stdout_lines | unique | length > 1
  ansible.builtin.include_tasks: try.yml
