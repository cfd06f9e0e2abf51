# The control planes of the first region.
control_founders: >-
  {{ atalho_fleet | dict2items | selectattr('value.region', 'eq', atalho_fleet[groups.control[0]].region)
  | map(attribute='key') | select('in', groups.control) | list }}
control_own_settings:
  api: https://{{ atalho_host }}:8081
  key_file: /var/lib/atalho/control/admin.key
  api_listen: "{{ atalho_host }}:8081"
  api_tls: true
  tls.certificates: [/etc/atalho/api]
  peer_listen: "{{ atalho_host }}:8084"
  public_url: "{{ atalho_public_url }}"
  region: "{{ atalho_region }}"
  join: "{{ inventory_hostname != groups.control[0] }}"
  edge.purge_urls: "{{ atalho_edges | map('extract', atalho_fleet, 'host') | map('regex_replace', '^(.+)$', 'http://\\1:80') | list }}"
