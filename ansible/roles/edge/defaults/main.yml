edge_cache_size: 1g
# With any of these, hitch serves HTTPS in front of Varnish. Each is a chain and its key in PEM, by name.
edge_certificates: {}
