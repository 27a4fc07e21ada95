{{/* Takes (list $ COMPONENTS). */}}
{{- define "gavel.pods" -}}
{{- $components := dict "key" "app.kubernetes.io/component" "operator" "In" "values" (last .) -}}
{{- dict "matchLabels" (include "gavel.ownLabels" (first .) | fromYaml) "matchExpressions" (list $components) | toJson -}}
{{- end }}

{{- if .Values.networkPolicy.enabled -}}
{{- $name := include "gavel.name" . -}}
{{- $policy := .Values.networkPolicy -}}
{{- $ray := include "gavel.pods" (list . (list "head" "worker")) -}}
{{- $nats := include "gavel.pods" (list . (list "nats")) -}}
{{- $weaviate := include "gavel.pods" (list . (list "weaviate")) -}}
{{- $dns := "{ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]}" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-ray
  labels: {{- include "gavel.labels" . | nindent 4 }}
spec:
  podSelector: {{ $ray }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {{ $ray }}}]
    {{- /* A rule with an empty `from` would admit everyone. */}}
    {{- with $policy.apiFrom }}
    - from: {{ toJson . }}
      ports: [{port: 8400}]
    {{- end }}
    {{- with $policy.metricsFrom }}
    - from: {{ toJson . }}
      ports: [{port: 9400}]
    {{- end }}
  egress:
    - {{ $dns }}
    - to: [{podSelector: {{ include "gavel.pods" (list . (list "head" "worker" "nats" "weaviate")) }}}]
    {{- range $policy.egress }}
    - {{ toJson . }}
    {{- end }}
{{- if .Values.nats.bundled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-nats
  labels: {{- include "gavel.labels" . | nindent 4 }}
spec:
  podSelector: {{ $nats }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {{ $ray }}}]
      ports: [{port: 4222}]
    - from: [{podSelector: {{ $nats }}}]
      ports: [{port: 6222}]
  egress:
    - {{ $dns }}
    - to: [{podSelector: {{ $nats }}}]
{{- end }}
{{- if .Values.weaviate.bundled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-weaviate
  labels: {{- include "gavel.labels" . | nindent 4 }}
spec:
  podSelector: {{ $weaviate }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {{ $ray }}}]
      ports: [{port: 8080}, {port: 50051}]
  egress:
    - {{ $dns }}
{{- end }}
{{- end }}
