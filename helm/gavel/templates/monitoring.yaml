{{- if .Values.monitoring.enabled -}}
{{- $name := include "gavel.name" . -}}
{{- $job := printf "%s/%s" .Release.Namespace $name -}}
{{- $labels := merge (include "gavel.labels" . | fromYaml) .Values.monitoring.labels -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  labels:
    {{- include "gavel.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  gavel.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- if include "gavel.hasPrometheusOperator" . }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "gavel.podLabels" (list . "head") | nindent 6 }}
  podMetricsEndpoints:
    - port: gavel-metrics
      interval: 15s
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ quote $job }}}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml"
    | replace `job="gavel"` (printf "job=%q" $job)
    | replace "* 3600 > 10" (printf "* 3600 > %v" .Values.monitoring.spendAlertUsdPerHour)
    | nindent 2 }}
{{- end }}
{{- end }}
