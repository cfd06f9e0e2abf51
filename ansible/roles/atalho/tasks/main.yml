- name: Check the inventory
  ansible.builtin.assert:
    that:
      - atalho_package is defined
      - atalho_public_url is defined
      - atalho_controls | length > 0
    fail_msg: Set atalho_package and atalho_public_url, and give region {{ atalho_region }} a control plane.
    quiet: true

- name: Check this host's address
  vars:
    atalho_private: ^(10\.|127\.|192\.168\.|172\.(1[6-9]|2\d|3[01])\.|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7])\.|f[cd]..:|::1$)
  ansible.builtin.assert:
    that:
      - atalho_address is match('^([0-9.]+|[0-9a-fA-F:]*:[0-9a-fA-F:.]*)$')
      - atalho_address is match(atalho_private) or 'atalho_address' in hostvars[inventory_hostname]
      - groups.all | length == 1 or atalho_address is not match('127\.|::1$')
    fail_msg: >-
      The API and the metrics would listen on {{ atalho_address }}. Set atalho_address to the private
      IP address at which the other hosts reach this one.
    quiet: true

- name: Look for an installed release
  ansible.builtin.stat:
    path: "{{ atalho_cache }}/current.deb"
    get_checksum: false
  register: atalho_current

- name: Install the first release
  when: not atalho_current.stat.exists
  block:
    - name: Bring the package
      ansible.builtin.import_tasks: stage.yml

    - name: Install it
      ansible.builtin.apt:
        deb: "{{ atalho_cache }}/next.deb"
        install_recommends: false

    - name: Keep it
      ansible.builtin.import_tasks: keep.yml

- name: Trust the cluster's authority
  ansible.builtin.copy:
    content: "{{ atalho_authority_certificate }}"
    dest: /etc/atalho/authority.pem
    mode: "0644"
