{{- if not .Values.modelRepository }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-example
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "triton.labels" . | nindent 4 }}
data:
  config.pbtxt: |
    {{- .Files.Get "files/example/config.pbtxt" | nindent 4 }}
  model.py: |
    {{- .Files.Get "files/example/1/model.py" | nindent 4 }}
{{- end }}
