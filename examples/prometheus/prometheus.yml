# prometheus --config.file=prometheus.yml
rule_files: [alerts.yml]

scrape_configs:
  - job_name: posedemo
    scrape_interval: 15s
    authorization:
      credentials_file: posedemo-token  # a file beside this one, which holds the kiosks' web-token
    # Give addresses, or names in your DNS. The official binary has its own resolver, which knows no mDNS (.local).
    static_configs:
      - targets: ["192.168.1.21:8080"]
        labels: {instance: entrance}
      - targets: ["192.168.1.22:8080"]
        labels: {instance: hall}
