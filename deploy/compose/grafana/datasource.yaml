apiVersion: 1
datasources:
  # Grafana queries Prometheus, never the exporter's or Triton's own metrics port.
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 5s
