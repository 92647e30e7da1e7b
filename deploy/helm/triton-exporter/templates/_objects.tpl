{{/*
Every object that stands beside the workload. Give it a file of its own:

  {{ include "triton-exporter.objects" $ }}
*/}}
{{- define "triton-exporter.objects" -}}
{{- $context := dict }}
{{- $_ := include "triton-exporter.context" (dict "root" . "into" $context) }}
{{- if $context.Values.enabled }}
{{- range list "peers" "networkPolicy" "node" "monitor" "rules" "dashboards" }}
{{ include (print "triton-exporter." .) $context }}
{{- end }}
{{- end }}
{{- end }}

{{/* Ports go by number: older clusters do not resolve the port names of a native sidecar. */}}
{{- define "triton-exporter.peers" -}}
---
apiVersion: v1
kind: Service
{{ include "triton-exporter.metadata" (list . (dict "labels" (include "triton-exporter.selector" . | fromYaml))) }}
spec:
  clusterIP: None
  selector:
    {{- include "triton-exporter.selector" . | nindent 4 }}
  ports:
    - name: triton-exporter
      port: {{ .Values.port }}
      targetPort: {{ .Values.port }}
      appProtocol: {{ .Values.access.tls.secret | empty | ternary "http" "https" }}
{{- end }}

{{- define "triton-exporter.networkPolicy" -}}
{{- if .Values.networkPolicy.enabled -}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "triton-exporter.metadata" (list . dict) }}
spec:
  podSelector:
    matchLabels:
      {{- include "triton-exporter.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: {{ .Values.port }}
      from:
        - podSelector:
            matchLabels:
              {{- include "triton-exporter.selector" . | nindent 14 }}
        {{- range .Values.networkPolicy.from }}
        - {{ toJson . }}
        {{- end }}
    {{- with .Values.networkPolicy.openPorts }}
    - ports:
        {{- range . }}
        - port: {{ . }}
        {{- end }}
    {{- end }}
{{- end }}
{{- end }}
