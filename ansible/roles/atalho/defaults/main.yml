# What all roles share. atalho_package and atalho_public_url have no default.

# The IP address at which the other hosts reach this one, on a private network.
atalho_address: "{{ ansible_host | default(inventory_hostname) }}"
atalho_region: main
# ./new-vault makes these three.
atalho_admin_key: "{{ vault_admin_key }}"
atalho_authority_key: "{{ vault_authority_key }}"
atalho_authority_certificate: "{{ vault_authority_certificate }}"
# How long a server may take to get ready. A new node fetches every shard first.
atalho_ready_seconds: 600
# How long the first upgraded node and control plane must keep working before the next host's turn.
atalho_canary_seconds: 60
