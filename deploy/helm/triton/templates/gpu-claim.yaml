{{- if include "triton.claimsGpus" . }}
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: {{ .Release.Name }}-gpus
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "triton.labels" . | nindent 4 }}
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.nvidia.com
            allocationMode: ExactCount
            count: {{ .Values.gpus }}
{{- end }}
