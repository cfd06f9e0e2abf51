- name: Install the kernel's settings
  ansible.builtin.copy:
    src: "{{ tuning_files }}/sysctl.conf"
    dest: /etc/sysctl.d/60-atalho.conf
    mode: "0644"
  notify: Apply the kernel's settings

- name: Install the limits
  ansible.builtin.copy:
    src: "{{ tuning_files }}/limits.conf"
    dest: /etc/security/limits.d/atalho.conf
    mode: "0644"

- name: Spread the interrupts
  when: tuning_spread_interrupts
  block:
    - name: Install the script and its unit
      ansible.builtin.copy:
        src: "{{ tuning_files }}/{{ item.name }}"
        dest: "{{ item.folder }}/"
        mode: "{{ item.mode }}"
      loop:
        - {name: spread-interrupts, folder: /usr/local/sbin, mode: "0755"}
        - {name: spread-interrupts.service, folder: /etc/systemd/system, mode: "0644"}

    - name: Run it now, and at each boot
      ansible.builtin.systemd_service:
        name: spread-interrupts
        enabled: true
        state: started
