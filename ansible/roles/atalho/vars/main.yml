# Each host's region, its address, that as it stands in a URL, and the port of its node.
atalho_fleet: >-
  {%- set fleet = {} -%}
  {%- for name in groups.all -%}
    {%- set host = hostvars[name] -%}
    {%- set address = host.atalho_address | default(host.ansible_host) | default(name) -%}
    {%- set _ = fleet.update({name: {
      'region': host.atalho_region | default('main'),
      'address': address,
      'port': host.node_port | default(8080),
      'host': '[' ~ address ~ ']' if ':' in address else address,
    }}) -%}
  {%- endfor -%}
  {{ fleet }}
atalho_host: "{{ atalho_fleet[inventory_hostname].host }}"
atalho_neighbours: "{{ atalho_fleet | dict2items | selectattr('value.region', 'eq', atalho_region) | map(attribute='key') | list }}"

# The hosts of this region, by group.
atalho_controls: "{{ groups.control | select('in', atalho_neighbours) | list }}"
atalho_nodes: "{{ groups.node | select('in', atalho_neighbours) | list }}"
atalho_edges: "{{ groups.edge | default([]) | select('in', atalho_neighbours) | list }}"
atalho_api_urls: "{{ atalho_controls | map('extract', atalho_fleet, 'host') | map('regex_replace', '^(.+)$', 'https://\\1:8081') | list }}"

atalho_ops_ports: {node: 8082, control: 8083}
atalho_servers: "{{ ['control', 'node'] | select('in', group_names) | list }}"
atalho_cache: /var/cache/atalho
# Makes the command a client of the control plane on its own host, with the admin key.
atalho_as_admin:
  ATALHO_CONFIG: /etc/atalho/control.toml
