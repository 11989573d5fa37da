global:
  scrape_interval: 5s
  evaluation_interval: 5s
  external_labels:
    # The alert rules put this before each link to a dashboard. Prometheus fills in the variable.
    grafana: http://localhost:${GRAFANA_PORT}

# Relative to this file, both in the project and in the container.
rule_files: [../alerts.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  - job_name: tailspan
    # Before Prometheus 3.8, remove this and pass --enable-feature=native-histograms.
    scrape_native_histograms: true
    authorization:
      credentials_file: admin-token
    static_configs:
      - targets: [tailspan:9464]
