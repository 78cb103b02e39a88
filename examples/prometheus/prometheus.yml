# prometheus --config.file=prometheus.yml
rule_files: [alerts.yml]

scrape_configs:
  - job_name: posedemo
    scrape_interval: 15s
    authorization:
      credentials_file: posedemo-token  # a file beside this one, which holds the kiosks' web-token
    static_configs:
      - targets: ["kiosk1.local:8080", "kiosk2.local:8080"]
