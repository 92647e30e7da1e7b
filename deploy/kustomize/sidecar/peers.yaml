apiVersion: v1
kind: Service
metadata:
  name: triton-exporter-peers
spec:
  clusterIP: None
  selector:
    triton-exporter/sidecar: "true"
  ports:
    - name: triton-exporter
      port: 8003
