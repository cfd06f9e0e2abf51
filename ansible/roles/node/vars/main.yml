node_own_settings:
  tls.certificates: [/etc/atalho/tls]
  control: "{{ atalho_api_urls }}"
  key_file: /etc/atalho/node.key
  clicks.trusted_proxies: "{{ atalho_edges | map('extract', atalho_fleet, 'address') | list }}"
node_plain_settings:
  listen: "{{ '[::]' if node_is_public else atalho_host }}:{{ node_port }}"
node_tls_settings: "{{ {'tls.listen': node_tls_listen} if node_certificates else {} }}"
