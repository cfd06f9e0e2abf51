- name: Make a folder for packages
  ansible.builtin.file:
    path: "{{ atalho_cache }}"
    state: directory
    mode: "0755"

- name: Copy the package
  ansible.builtin.copy:
    src: "{{ atalho_package }}"
    dest: "{{ atalho_cache }}/next.deb"
    mode: "0644"
