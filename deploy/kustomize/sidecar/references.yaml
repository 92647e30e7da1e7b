# Lets TRITON_EXPORTER_PEER_DNS follow the peer Service through a namePrefix or nameSuffix.
nameReference:
  - kind: Service
    version: v1
    fieldSpecs:
      - kind: Deployment
        path: spec/template/spec/initContainers/env/value
