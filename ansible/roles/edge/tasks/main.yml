- name: Get a key, for sending the log
  ansible.builtin.import_role:
    name: atalho
    tasks_from: key

- name: Install Varnish
  ansible.builtin.apt:
    name: "{{ ['varnish', 'varnish-modules'] + (['hitch'] if edge_certificates else []) }}"
    install_recommends: false
    cache_valid_time: 86400
    policy_rc_d: 101

- name: Make the folders of the units' changes
  ansible.builtin.file:
    path: /etc/systemd/system/{{ item }}.service.d
    state: directory
    mode: "0755"
  loop: [varnish, varnishncsa]

- name: Write the VCL
  ansible.builtin.template:
    src: atalho.vcl.j2
    dest: /etc/varnish/atalho.vcl
    mode: "0644"
    validate: varnishd -j none -C -f %s
  notify: Reload Varnish

- name: Have Varnish run it
  ansible.builtin.template:
    src: varnish.conf.j2
    dest: /etc/systemd/system/varnish.service.d/atalho.conf
    mode: "0644"
  notify: Restart Varnish

- name: Install what logs and sends the clicks
  ansible.builtin.copy:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    mode: "{{ item.mode | default('0644') }}"
  loop:
    - {src: atalho.ncsa, dest: /etc/varnish/atalho.ncsa}
    - {src: varnishncsa.conf, dest: /etc/systemd/system/varnishncsa.service.d/atalho.conf}
    - {src: send-clicks, dest: /usr/local/sbin/atalho-send-clicks, mode: "0755"}
    - {src: atalho-clicks.timer, dest: /etc/systemd/system/atalho-clicks.timer}
  notify: Restart the log

- name: Tell it where to send them
  ansible.builtin.template:
    src: atalho-clicks.service.j2
    dest: /etc/systemd/system/atalho-clicks.service
    mode: "0644"
  notify: Restart the log

- name: Serve HTTPS
  when: edge_certificates | length > 0
  block:
    - name: Install the certificates
      ansible.builtin.copy:
        content: "{{ item.value }}"
        dest: /etc/hitch/{{ item.key }}.pem
        group: _hitch
        mode: "0640"
        validate: atalho config check --for node --tls-certificates %s
      loop: "{{ edge_certificates | dict2items }}"
      no_log: true
      notify: Reload hitch

    - name: Set hitch up
      ansible.builtin.template:
        src: hitch.conf.j2
        dest: /etc/hitch/hitch.conf
        mode: "0644"
        validate: hitch --test --config %s
      notify: Reload hitch

- name: Apply the changes
  ansible.builtin.meta: flush_handlers

- name: Run it all, also after a reboot
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    enabled: true
    state: started
  loop: "{{ ['varnish', 'varnishncsa', 'atalho-clicks.timer'] + (['hitch'] if edge_certificates else []) }}"

- name: Wait until a node answers through it
  ansible.builtin.uri:
    url: http://{{ atalho_host }}/-/ready
    use_proxy: false
  register: edge_readiness
  until: edge_readiness.status == 200
  retries: 30
  delay: 1
