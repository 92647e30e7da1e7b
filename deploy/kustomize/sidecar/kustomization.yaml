# Adds the sidecar to each Deployment whose own metadata has the label triton-exporter/service.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - peers.yaml
configurations:
  - references.yaml
patches:
  - path: sidecar.yaml
    target: {kind: Deployment, labelSelector: triton-exporter/service}
  - target: {kind: Deployment, labelSelector: triton-exporter/service}
    patch: |
      - op: copy
        from: /metadata/labels/triton-exporter~1service
        path: /spec/template/metadata/labels/triton-exporter~1service
