global:
  scrape_interval: 5s
  evaluation_interval: 5s

# Relative to this file, both in the project and in the container.
rule_files: [../alerts.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  - job_name: tailspan
    static_configs:
      - targets: [tailspan:9464]
