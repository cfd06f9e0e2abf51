# The host's key never leaves it, and the authority's never leaves the machine that runs Ansible.
- name: See whether the certificate is good for another year
  ansible.builtin.command:
    argv:
      - openssl
      - verify
      - -CAfile=/etc/atalho/authority.pem
      - -attime={{ now().timestamp() | int + 365 * 86400 }}
      - -verify_ip={{ atalho_address }}
      - /etc/atalho/api/fullchain.pem
  register: control_verified
  changed_when: false
  failed_when: false
  check_mode: false

- name: Issue a certificate
  when: control_verified.rc != 0 and not ansible_check_mode
  block:
    - name: Make a key
      ansible.builtin.shell:
        cmd: >-
          set -o pipefail; openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 |
          install -g atalho -m 640 /dev/stdin /etc/atalho/api/privkey.pem
        executable: /bin/bash
        creates: /etc/atalho/api/privkey.pem

    - name: Ask for a certificate
      ansible.builtin.command:
        cmd: openssl req -new -key /etc/atalho/api/privkey.pem -subj /CN=api
      register: control_request
      changed_when: false

    - name: Sign it
      ansible.builtin.shell:
        cmd: >-
          openssl x509 -req -days 1825 -CAkey /dev/stdin
          -in <(echo {{ control_request.stdout | quote }})
          -CA <(echo {{ atalho_authority_certificate | quote }})
          -extfile <(printf '%s\n' {{ ('subjectAltName=IP:' ~ atalho_address) | quote }} extendedKeyUsage=serverAuth)
        stdin: "{{ atalho_authority_key }}"
        executable: bash
      delegate_to: localhost
      become: false
      register: control_signed
      changed_when: false
      no_log: true

    - name: Install it, which needs no restart
      ansible.builtin.copy:
        content: "{{ control_signed.stdout }}\n"
        dest: /etc/atalho/api/fullchain.pem
        mode: "0644"
