{{ include "triton-exporter.inject" (dict "root" $ "template" "triton.server") }}
{{- if .Values.tapCanaryReplicas }}
---
{{ include "triton-exporter.inject" (dict "root" $ "template" "triton.tapCanary" "values" (dict "tap" (dict "enabled" true))) }}
{{- end }}
