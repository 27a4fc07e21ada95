{{/* Short enough for the suffixes that KubeRay and a StatefulSet add. */}}
{{- define "gavel.name" -}}
{{- ternary .Release.Name (printf "%s-gavel" .Release.Name) (contains "gavel" .Release.Name) | replace "." "-" | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "gavel.secret" -}}
{{- .Values.existingSecret | default (printf "%s-keys" (include "gavel.name" .)) -}}
{{- end }}

{{/* app.kubernetes.io/name is left to KubeRay, which selects its pods by it. */}}
{{- define "gavel.ownLabels" -}}
app.kubernetes.io/part-of: gavel
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "gavel.labels" -}}
{{ include "gavel.ownLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "gavel.podLabels" -}}
{{ include "gavel.ownLabels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ VARIABLE KEY). */}}
{{- define "gavel.secretEnv" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef: {name: {{ include "gavel.secret" (first .) | quote }}, key: {{ last . }}}
{{- end }}

{{/* What every pod has. Takes (list $ COMPONENT SCHEDULING). */}}
{{- define "gavel.pod" -}}
{{- $root := first . -}}
enableServiceLinks: false
securityContext: {{ toJson $root.Values.podSecurityContext }}
imagePullSecrets: {{ toJson $root.Values.imagePullSecrets }}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "gavel.podLabels" (initial .) | nindent 8 }}
{{- with last . }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Takes the values of nats or weaviate. */}}
{{- define "gavel.claim" -}}
- metadata: {name: data}
  spec:
    accessModes: [ReadWriteOnce]
    resources:
      requests: {storage: {{ .size }}}
    {{- with .storageClass }}
    storageClassName: {{ quote . }}
    {{- end }}
{{- end }}

{{/* The bundled servers' host names, with commas between. */}}
{{- define "gavel.natsHosts" -}}
{{- $name := printf "%s-nats" (include "gavel.name" .) -}}
{{- range $index := until (int .Values.nats.replicas) -}}
{{- if $index }},{{ end }}{{ $name }}-{{ $index }}.{{ $name }}.{{ $.Release.Namespace }}.svc
{{- end -}}
{{- end }}

{{- define "gavel.natsUrls" -}}
{{- if .Values.nats.bundled -}}
nats://{{ include "gavel.natsHosts" . | replace "," ":4222,nats://" }}:4222
{{- else -}}
{{- join "," .Values.nats.urls -}}
{{- end -}}
{{- end }}

{{- define "gavel.hasPrometheusOperator" -}}
{{- if .Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PodMonitor" }}true{{ end -}}
{{- end }}
