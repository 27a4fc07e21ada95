{{- define "gavel.natsConfig" -}}
server_name: $POD_NAME
listen: "0.0.0.0:4222"
http: "0.0.0.0:8222"
authorization { user: gavel, password: $QUOTED_PASSWORD, timeout: 10 }
jetstream {
  store_dir: "/data"
  # Nine tenths of the volume, and Gavel's streams are limited to eight.
  max_file_store: {{ mul (trimSuffix "Gi" .Values.nats.size) 966367641 }}
  # Otherwise a write is acknowledged up to two minutes before it is on disk.
  sync_interval: always
}
{{- if gt (int .Values.nats.replicas) 1 }}
cluster {
  name: gavel
  listen: "0.0.0.0:6222"
  no_advertise: true
  authorization { user: route, password: $QUOTED_ROUTE_PASSWORD, timeout: 10 }
  routes: $ROUTES
}
{{- end }}
{{- end }}

{{- if .Values.nats.bundled -}}
{{- $name := printf "%s-nats" (include "gavel.name" .) -}}
{{- $routes := list -}}
{{- range splitList "," (include "gavel.natsHosts" .) -}}
{{- $routes = append $routes (printf "nats://route:$(ROUTE_PASSWORD)@%s:6222" .) -}}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "gavel.labels" . | nindent 4 }}
data:
  nats.conf: | {{- include "gavel.natsConfig" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "gavel.labels" . | nindent 4 }}
spec:
  clusterIP: None
  {{- /* A server is ready only once it has found the others. */}}
  publishNotReadyAddresses: true
  selector: {{- include "gavel.podLabels" (list . "nats") | nindent 4 }}
  ports:
    - {name: client, port: 4222}
    - {name: routes, port: 6222}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "gavel.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ int .Values.nats.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "gavel.podLabels" (list . "nats") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gavel.podLabels" (list . "nats") | nindent 8 }}
      annotations:
        checksum/config: {{ include "gavel.natsConfig" . | sha256sum | quote }}
    spec:
      {{- include "gavel.pod" (list . "nats" .Values.nats.scheduling) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: nats
          image: {{ quote .Values.nats.image }}
          command: [nats-server]
          args: [--config=/etc/nats/nats.conf]
          securityContext: {{ toJson .Values.securityContext }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- include "gavel.secretEnv" (list . "PASSWORD" "nats_password") | nindent 12 }}
            {{- include "gavel.secretEnv" (list . "ROUTE_PASSWORD" "nats_route_password") | nindent 12 }}
            {{- /* NATS parses a variable as config, in which 1k would be a number. */}}
            - {name: QUOTED_PASSWORD, value: '"$(PASSWORD)"'}
            - {name: QUOTED_ROUTE_PASSWORD, value: '"$(ROUTE_PASSWORD)"'}
            - {name: ROUTES, value: {{ toJson $routes | quote }}}
          ports:
            - {name: client, containerPort: 4222}
            - {name: routes, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          {{- /* This one waits for the streams to catch up, and so paces a rolling update. */}}
          startupProbe:
            httpGet: {path: /healthz, port: 8222}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 180
          readinessProbe:
            httpGet: {path: "/healthz?js-server-only=true", port: 8222}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: 8222}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.nats.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
  volumeClaimTemplates: {{- include "gavel.claim" .Values.nats | nindent 4 }}
{{- end }}
