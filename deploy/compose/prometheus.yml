global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - rules.yaml

scrape_configs:
  - job_name: triton-exporter
    static_configs:
      - targets: ["exporter:8003"]
        # The labels that Kubernetes would give.
        labels: {namespace: compose, service: example, pod: triton, node: docker}
