# For plain HTTP. Set it in the inventory, where edges and probes can see it too.
node_port: 8080
# With true that port is open on every address, and not only on atalho_address.
node_is_public: false
# With any of these it serves HTTPS too. Each is a chain and its key in PEM, by name.
node_certificates: {}
node_tls_listen: "[::]:443"
# More settings, by their keys, such as memory or edge.ttl.
node_settings: {}
