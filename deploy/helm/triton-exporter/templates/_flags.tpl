{{/*
Takes the sidecar's flags, and refuses what the daemon would (exporter/settings.py): a sidecar that
exits keeps Triton from starting. The schema cannot compare two values, and never sees the `values`
that `inject` takes.
*/}}
{{- define "triton-exporter.checkFlags" -}}
{{- $texts := dict }}
{{- range $flag, $value := . }}
  {{- /* Kubernetes fills in $(NAME) later. The daemon takes an empty variable as unset. */}}
  {{- with regexReplaceAll `\$\(\w+\)` (include "triton-exporter.flagText" $value) "1" }}
    {{- $_ := set $texts $flag . }}
  {{- end }}
{{- end }}

{{- $number := `\d*\.?\d+` }}
{{- $port := `([1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])` }}
{{- $hex := `[\da-fA-F]{1,4}` }}
{{- $ipv6 := `\[(H(:H){7}|(H(:H){0,5})?::((H:){0,5}(H|\d+(\.\d+){3}))?)(%[\w.]+)?\]` | replace "H" $hex }}
{{- $host := `[\w-]{1,63}(\.[\w-]{1,63})*\.?` }}
{{- $address := printf `(%s|%s)?:%s` $ipv6 $host $port }}
{{- $time := list (print $number `(ms|s|m|h)?`) "seconds, or a duration such as 30s or 2m" }}
{{- $endpoint := list $address "HOST:PORT, with a port from 1 to 65535" }}
{{- $url := list (printf `https?://(%s|[^\s/?#:@\[\]]+)(:(%s)?)?([/?#]\S*)?` $ipv6 $port) "a URL such as http://127.0.0.1:8002, with no password" }}
{{- $forms := dict
  "gpu" (list "auto|off" "auto or off")
  "gpu-node" $endpoint
  "grace" $time
  "instance-buckets" (list "auto|all|none" "auto, all or none")
  "interval" $time
  "listen" $endpoint
  "log-level" (list "debug|info|warning|error" "debug, info, warning or error")
  "model-retention" $time
  "passthrough" (list "true|false" "true or false")
  "peer" (list (printf `%s(,%s)*` $address $address) "a list of HOST:PORT, with ports from 1 to 65535")
  "peer-dns" (list (printf `%s(:%s)?|%s:%s` $host $port $ipv6 $port) "NAME or NAME:PORT, such as triton-peers.serving.svc")
  "slow-ratio" (list $number "a number")
  "sustain" $time
  "triton-grpc" $endpoint
  "triton-http" $url
  "triton-metrics" $url
  "window" $time
}}
{{- $origins := dict "gpu-node" "gpu.node.address" "listen" "port" }}
{{- range $flag, $text := $texts }}
  {{- $origin := get $origins $flag | default (print "settings." $flag) }}
  {{- with get $forms $flag }}
    {{- if not (regexMatch (printf "^(%s)$" (first .)) $text) }}
      {{- /* A value with an @ may hold a password. */}}
      {{- fail (printf "triton-exporter: bad %s%s: expected %s" $origin (contains "@" $text | ternary "" (printf " %q" $text)) (last .)) }}
    {{- end }}
  {{- end }}
  {{- if and (has $flag (list "cohort" "peer-dns" "triton-server-name")) (gt (len $text) 253) }}
    {{- fail (printf "triton-exporter: bad %s: expected at most 253 characters" $origin) }}
  {{- end }}
{{- end }}

{{- $interval := get $texts "interval" | default "5" | include "triton-exporter.seconds" | float64 }}
{{- $window := get $texts "window" | default "60" | include "triton-exporter.seconds" | float64 }}
{{- if lt $interval 0.05 }}
  {{- fail (printf "triton-exporter: settings.interval (%g s) must be at least 0.05 s" $interval) }}
{{- end }}
{{- if lt $window $interval }}
  {{- fail (printf "triton-exporter: settings.window (%g s) must be at least settings.interval (%g s)" $window $interval) }}
{{- end }}
{{- with get $texts "slow-ratio" }}
  {{- if or (le (float64 .) 1.0) (gt (float64 .) 100.0) }}
    {{- fail (printf "triton-exporter: settings.slow-ratio (%s) must be over 1, and at most 100" .) }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "triton-exporter.seconds" -}}
{{- $unit := regexFind "[a-z]*$" . }}
{{- mulf (trimSuffix $unit .) (get (dict "ms" 0.001 "m" 60 "h" 3600) $unit | default 1) }}
{{- end }}

{{/* toJson writes a large number out in full, where join would give it an exponent. */}}
{{- define "triton-exporter.flagText" -}}
{{ kindIs "float64" . | ternary (toJson .) (join "," .) }}
{{- end }}

{{/* A dict of flags as variables, which `doctor` inherits under `kubectl exec`. */}}
{{- define "triton-exporter.variables" -}}
{{- range $flag, $value := . }}
- name: TRITON_EXPORTER_{{ $flag | replace "-" "_" | upper }}
  value: {{ include "triton-exporter.flagText" $value | quote }}
{{- end }}
{{- end }}
