{{- $name := include "gavel.name" . -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "gavel.labels" . | nindent 4 }}
spec:
  # With no coordinator the head is not ready, yet it still takes goals and gives results.
  publishNotReadyAddresses: true
  selector: {{- include "gavel.podLabels" (list . "head") | nindent 4 }}
  ports:
    - {name: api, port: 8400, targetPort: 8400}
    - {name: metrics, port: 9400, targetPort: 9400}
{{- with .Values.ingress }}
{{- if .enabled }}
{{- if and $.Values.networkPolicy.enabled (not $.Values.networkPolicy.apiFrom) }}
{{- fail "The Ingress could not reach the API: name its controller in networkPolicy.apiFrom." }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  labels: {{- include "gavel.labels" $ | nindent 4 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls: [{hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }}}]
  {{- end }}
  rules:
    - host: {{ required "An Ingress needs ingress.host." .host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ $name }}, port: {name: api}}
{{- end }}
{{- end }}
