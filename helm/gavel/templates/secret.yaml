{{- if not .Values.existingSecret -}}
{{- $name := include "gavel.secret" . -}}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "gavel.labels" . | nindent 4 }}
data:
  {{- range list "admin_token" "auth_token" "nats_password" "nats_route_password" "weaviate_api_key" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 48 | b64enc) | quote }}
  {{- end }}
{{- end }}
