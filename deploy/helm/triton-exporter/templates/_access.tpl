{{/*
The flags that name a file, each with the Secret and key behind it; an empty `secret` is off.
A flag's file is /etc/triton-exporter/FLAG. These are the ones that `run` and `node` share.
*/}}
{{- define "triton-exporter.listenerSecrets" -}}
{{- with .Values.access -}}
token-file: {{ toJson .token }}
tls-cert-file: {secret: {{ quote .tls.secret }}, key: tls.crt}
tls-key-file: {secret: {{ quote .tls.secret }}, key: tls.key}
tls-ca-file: {secret: {{ quote .tls.secret }}, key: ca.crt}
{{- end }}
{{- end }}

{{- define "triton-exporter.sidecarSecrets" -}}
{{ include "triton-exporter.listenerSecrets" . }}
{{- with .Values.access }}
peer-token-file: {{ toJson .peerToken }}
triton-header-file: {{ toJson .triton.header }}
triton-ca-file: {secret: {{ quote .triton.caSecret }}, key: ca.crt}
triton-cert-file: {secret: {{ quote .triton.clientSecret }}, key: tls.crt}
triton-key-file: {secret: {{ quote .triton.clientSecret }}, key: tls.key}
{{- end }}
{{- end }}

{{/* Takes the context and one of the two lists above. Gives their flags, volumes and mounts. */}}
{{- define "triton-exporter.access" -}}
{{- $context := first . }}
{{- $flags := dict }}
{{- $sources := list }}
{{- range $flag, $source := include (last .) $context | fromYaml }}
  {{- if $source.secret }}
    {{- $_ := set $flags $flag (printf "/etc/triton-exporter/%s" $flag) }}
    {{- $items := list (dict "key" $source.key "path" $flag) }}
    {{- $sources = append $sources (dict "secret" (dict "name" $source.secret "items" $items)) }}
  {{- end }}
{{- end }}
{{- if $context.Values.access.tls.requireClientCert }}
  {{- $_ := set $flags "tls-require-client-cert" true }}
{{- end -}}
flags: {{ toJson $flags }}
{{- if $sources }}
volumes:
  - name: triton-exporter-secrets
    projected:
      sources: {{ toJson $sources }}
volumeMounts:
  - {name: triton-exporter-secrets, mountPath: /etc/triton-exporter, readOnly: true}
{{- end }}
{{- end }}
