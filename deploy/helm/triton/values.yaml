image:
  repository: nvcr.io/nvidia/tritonserver
  tag: ""  # empty means the chart's appVersion, followed by -py3
  pullPolicy: IfNotPresent
imagePullSecrets: []  # names of Secrets

# A pod can be scored against its peers only if it has some. null leaves this to an autoscaler.
replicas: 4

# This many further pods run with the tap on, behind the same Service.
tapCanaryReplicas: 0

# A bucket's URL, or a path under `volumeMounts`. Empty serves a small example model.
modelRepository: ""

# Further flags and variables for tritonserver.
args: []
env: []
envFrom: []

# For each pod, from the device plugin, or from a claim where exporter.gpu.preset is dra.
gpus: 1
resources: {}
sharedMemory: 1Gi

# How long Triton may take to load its models before it is restarted.
startupSeconds: 1800

service:
  type: ClusterIP
  annotations: {}

serviceAccountName: ""
podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000  # the image's own triton-server
  runAsGroup: 1000
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
initContainers: []
volumes: []
volumeMounts: []
nodeSelector: {}
tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
affinity: {}
runtimeClassName: ""

# The library chart's values: see charts/triton-exporter/values.yaml.
exporter: {}
