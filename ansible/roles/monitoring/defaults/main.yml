# Prometheus asks for no password, so it stays on loopback.
monitoring_listen: 127.0.0.1:9090
# A stuck core shows for 10 s, before its process is replaced.
monitoring_scrape_interval: 5s
# Hosts and ports of the Alertmanagers that are to hear of alerts.
monitoring_alertmanagers: []
