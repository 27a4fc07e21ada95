{{- if .Values.weaviate.bundled -}}
{{- $name := printf "%s-weaviate" (include "gavel.name" .) -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "gavel.labels" . | nindent 4 }}
spec:
  selector: {{- include "gavel.podLabels" (list . "weaviate") | nindent 4 }}
  ports:
    - {name: http, port: 8080}
    - {name: grpc, port: 50051}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "gavel.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  selector:
    matchLabels: {{- include "gavel.podLabels" (list . "weaviate") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gavel.podLabels" (list . "weaviate") | nindent 8 }}
    spec:
      {{- include "gavel.pod" (list . "weaviate" .Values.weaviate.scheduling) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: weaviate
          image: {{ quote .Values.weaviate.image }}
          args: [--host, 0.0.0.0, --port, "8080", --scheme, http]
          securityContext: {{ toJson .Values.securityContext }}
          env:
            - {name: DISABLE_TELEMETRY, value: "true"}
            - {name: AUTHENTICATION_ANONYMOUS_ACCESS_ENABLED, value: "false"}
            - {name: AUTHENTICATION_APIKEY_ENABLED, value: "true"}
            - {name: AUTHENTICATION_APIKEY_USERS, value: gavel}
            {{- include "gavel.secretEnv" (list . "AUTHENTICATION_APIKEY_ALLOWED_KEYS" "weaviate_api_key") | nindent 12 }}
            - {name: DEFAULT_VECTORIZER_MODULE, value: none}
            - {name: PERSISTENCE_DATA_PATH, value: /var/lib/weaviate}
            {{- /* It is a cluster of one, whose address changes with each pod. */}}
            - {name: CLUSTER_HOSTNAME, value: node1}
            {{- /* Left to itself it does not start unless the pod has a private IPv4 address. */}}
            - {name: CLUSTER_ADVERTISE_ADDR, value: 127.0.0.1}
            - {name: RAFT_ENABLE_ONE_NODE_RECOVERY, value: "true"}
          ports:
            - {name: http, containerPort: 8080}
            - {name: grpc, containerPort: 50051}
          startupProbe:
            httpGet: {path: /v1/.well-known/live, port: 8080}
            periodSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /v1/.well-known/ready, port: 8080}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /v1/.well-known/live, port: 8080}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.weaviate.resources }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/weaviate}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates: {{- include "gavel.claim" .Values.weaviate | nindent 4 }}
{{- end }}
