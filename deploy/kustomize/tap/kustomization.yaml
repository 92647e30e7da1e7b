# Preloads the tap into the pod's first container. List it after the sidecar component.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - library.yaml
patches:
  # A merge needs the container's name, so Triton's goes by a known one while tap.yaml is applied.
  - target: {kind: Deployment, labelSelector: triton-exporter/service}
    patch: |
      - {op: move, from: /spec/template/spec/containers/0/name, path: /spec/tritonName}
      - {op: add, path: /spec/template/spec/containers/0/name, value: first-container}
  - target: {kind: Deployment, labelSelector: triton-exporter/service}
    path: tap.yaml
  - target: {kind: Deployment, labelSelector: triton-exporter/service}
    patch: |
      - {op: move, from: /spec/tritonName, path: /spec/template/spec/containers/0/name}
# Unlike a patch, a replacement can append to what the container already preloads.
replacements:
  - source: {kind: ConfigMap, name: triton-exporter-tap, fieldPath: data.path}
    targets:
      - select: {kind: Deployment, labelSelector: triton-exporter/service}
        fieldPaths:
          - spec.template.spec.containers.0.env.[name=^LD_PRELOAD$].value
        options: {create: true, delimiter: ":", index: 1000}  # an index past the end appends
