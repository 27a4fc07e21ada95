{{- $workers := 0 -}}
{{- range .Values.ray.workers }}{{ $workers = add $workers .replicas }}{{ end -}}
{{- $counts := dict "worker" $workers "nats" (ternary .Values.nats.replicas 0 .Values.nats.bundled) -}}
{{- range $component, $count := $counts }}
{{- /* A budget for a lone pod would block a node's drain for ever. */}}
{{- if gt (int $count) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "gavel.name" $ }}-{{ $component }}
  labels: {{- include "gavel.labels" $ | nindent 4 }}
spec:
  {{- /* maxUnavailable needs an owner that can be scaled, which a RayCluster is not. */}}
  minAvailable: {{ sub $count 1 }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "gavel.podLabels" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
