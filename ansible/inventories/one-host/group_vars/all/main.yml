atalho_public_url: https://sho.example
node_port: 80
node_is_public: true
# Add vault_certificate, a chain and its key in PEM, to the vault.
node_certificates:
  sho.example: "{{ vault_certificate }}"
