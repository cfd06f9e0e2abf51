# A new link must redirect: made at this host's control plane or its region's, and asked of its node or its region's.
- name: Create a link
  ansible.builtin.command:
    cmd: atalho link create https://probe.invalid/ --owner fleet --tag probe --ttl 10m --json
  environment: "{{ atalho_as_admin }}"
  delegate_to: "{{ inventory_hostname if 'control' in group_names else atalho_found.control }}"
  register: atalho_link
  changed_when: false

- name: Ask a node for it
  vars:
    atalho_probed: "{{ atalho_fleet[inventory_hostname if 'node' in group_names else atalho_found.node] }}"
  ansible.builtin.uri:
    url: http://{{ atalho_probed.host }}:{{ atalho_probed.port }}/{{ (atalho_link.stdout | from_json).slug }}
    # It counts as no click.
    method: HEAD
    headers:
      Host: "{{ atalho_public_url | urlsplit('netloc') }}"
    follow_redirects: none
    status_code: 302
    use_proxy: false
  register: atalho_answer
  failed_when: atalho_answer.location | default('') != 'https://probe.invalid/'
  until: atalho_answer.status == 302
  retries: 5
  delay: 1
