{{- $name := include "gavel.name" . -}}
{{- $config := deepCopy .Values.config -}}

{{- if .Values.nats.bundled -}}
{{- if or $config.nats .Values.nats.urls -}}
{{- fail "config.nats and nats.urls are for your own NATS: set nats.bundled=false, or remove them." -}}
{{- end -}}
{{- /* Below max_file_store, at which a cluster can neither read nor delete. */ -}}
{{- $room := divf (mul (trimSuffix "Gi" .Values.nats.size) 8) 10 -}}
{{- $_ := set $config "nats" (dict "user" "gavel" "password_env" "NATS_PASSWORD" "replicas" (int .Values.nats.replicas) "store_gb" $room) -}}
{{- else if not .Values.nats.urls -}}
{{- fail "With nats.bundled=false, set nats.urls to your NATS servers." -}}
{{- end -}}

{{- if .Values.weaviate.bundled -}}
{{- $index := dict "index" "weaviate" "weaviate_url" (printf "http://%s-weaviate.%s.svc:8080" $name .Release.Namespace) "weaviate_api_key_env" "WEAVIATE_API_KEY" -}}
{{- $memory := default dict $config.memory -}}
{{- if pick $memory "index" "weaviate_url" "weaviate_grpc" "weaviate_api_key_env" -}}
{{- fail "config.memory names an index of its own: set weaviate.bundled=false." -}}
{{- end -}}
{{- $_ := set $config "memory" (merge $memory $index) -}}
{{- end -}}

{{- $plugins := default list $config.plugins -}}
{{- range $file, $_ := .Values.plugins -}}
{{- if regexMatch `^[^_].*\.py$` $file -}}
{{- $plugins = append $plugins $file -}}
{{- end -}}
{{- end -}}
{{- $_ := set $config "plugins" (uniq $plugins) -}}

apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "gavel.labels" . | nindent 4 }}
data:
  {{- /* Helm reads every number as a float, and would write 2 as 2.0. */}}
  gavel.toml: |
    {{- regexReplaceAll `(?m)( = -?\d+)\.0$` (toToml $config) "${1}" | nindent 4 }}
  {{- with .Values.plugins }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
