# Only a source for the replacement: it is never applied.
apiVersion: v1
kind: ConfigMap
metadata:
  name: triton-exporter-tap
  annotations:
    config.kubernetes.io/local-config: "true"
data:
  path: /opt/triton-tap/libtriton_tap.so
