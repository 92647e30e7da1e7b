global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - rules.yaml

scrape_configs:
  - job_name: triton-exporter
    static_configs:
      - targets: ["exporter:8003"]
        # With compose_service and no namespace, alerts give Compose's commands, not kubectl's.
        labels: {compose_service: exporter, service: example, pod: triton, node: docker}
