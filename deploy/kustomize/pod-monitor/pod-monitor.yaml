apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: triton-exporter
spec:
  selector:
    matchLabels:
      triton-exporter/sidecar: "true"
  podMetricsEndpoints:
    - port: triton-exporter
      interval: 15s
      scheme: http
      relabelings:
        - {action: replace, targetLabel: job, replacement: triton-exporter}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
        - action: replace
          targetLabel: service
          sourceLabels: [__meta_kubernetes_pod_label_triton_exporter_service]
