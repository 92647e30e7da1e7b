apiVersion: 1
providers:
  - name: triton-exporter
    folder: Triton
    type: file
    options:
      path: /etc/grafana/dashboards
