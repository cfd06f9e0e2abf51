- name: Keep the package, as the one to roll back to
  ansible.builtin.command:
    cmd: mv {{ atalho_cache }}/next.deb {{ atalho_cache }}/current.deb
    removes: "{{ atalho_cache }}/next.deb"
