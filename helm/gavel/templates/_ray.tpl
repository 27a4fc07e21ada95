{{/* What the head's, the workers' and gavel serve's containers share. It ends inside `env`. */}}
{{- define "gavel.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext: {{ toJson .Values.securityContext }}
env:
  {{- include "gavel.rayEnv" . | nindent 2 }}
{{- end }}

{{- define "gavel.rayEnv" -}}
- {name: HOME, value: /home/gavel}
- {name: RAY_AUTH_MODE, value: token}
{{ include "gavel.secretEnv" (list . "RAY_AUTH_TOKEN" "auth_token") }}
- {name: RAY_USAGE_STATS_ENABLED, value: "0"}
{{- /* Ray posts one report even after opting out. */}}
- {name: RAY_USAGE_STATS_REPORT_URL, value: "http://127.0.0.1:9/"}
{{- end }}

{{/* Ray's sockets are in /tmp/ray. KubeRay gives its autoscaler the volume of this name. */}}
{{- define "gavel.rayMounts" -}}
- {name: tmp, mountPath: /tmp}
- {name: ray-logs, mountPath: /tmp/ray}
- {name: home, mountPath: /home/gavel}
- name: bootstrap
  mountPath: /home/gavel/ray_bootstrap_config.yaml
  subPath: ray_bootstrap_config.yaml
{{- end }}

{{- define "gavel.rayVolumes" -}}
- {name: tmp, emptyDir: {}}
- {name: ray-logs, emptyDir: {}}
- {name: home, emptyDir: {}}
- name: bootstrap
  configMap: {name: {{ include "gavel.name" . }}-ray}
{{- end }}

{{/* Gavel's data goes through NATS, so Ray's object store need not take 30% of the memory. */}}
{{- define "gavel.rayStartParams" -}}
node-manager-port: "6380"
object-store-memory: "100000000"
disable-usage-stats: "true"
{{- end }}

{{/* KubeRay leaves tolerations out of the hash by which it replaces pods. Takes SCHEDULING. */}}
{{- define "gavel.tolerationsHash" -}}
checksum/tolerations: {{ pick . "tolerations" | toJson | sha256sum | quote }}
{{- end }}

{{/* KubeRay's own probes need Ray's dashboard agent, which the image leaves out. */}}
{{- define "gavel.rayProbes" -}}
startupProbe: {tcpSocket: {port: 6380}, periodSeconds: 2, failureThreshold: 150}
readinessProbe: {tcpSocket: {port: 6380}, periodSeconds: 5}
livenessProbe: {tcpSocket: {port: 6380}, periodSeconds: 10, failureThreshold: 6}
{{- end }}

{{- define "gavel.serve" -}}
name: serve
{{- /* A sidecar restarts even where KubeRay, for its autoscaler, tells the pod never to. */}}
restartPolicy: Always
command: [gavel, serve]
args:
  - --ray=127.0.0.1:6379
  - --host=0.0.0.0
  - --port=8400
  - --metrics-port=9400
{{ include "gavel.container" . }}
  {{- /* As variables, so that gavel backup and gavel restore find them too. */}}
  - {name: GAVEL_CONFIG, value: /etc/gavel/gavel.toml}
  - {name: GAVEL_NATS, value: {{ include "gavel.natsUrls" . | quote }}}
  {{- include "gavel.secretEnv" (list . "GAVEL_TOKEN" "admin_token") | nindent 2 }}
  {{- if .Values.nats.bundled }}
  {{- include "gavel.secretEnv" (list . "NATS_PASSWORD" "nats_password") | nindent 2 }}
  {{- end }}
  {{- if .Values.weaviate.bundled }}
  {{- include "gavel.secretEnv" (list . "WEAVIATE_API_KEY" "weaviate_api_key") | nindent 2 }}
  {{- end }}
  {{- with .Values.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
envFrom: {{ concat .Values.envFrom .Values.server.envFrom | default list | toJson }}
ports:
  - {name: api, containerPort: 8400}
  - {name: gavel-metrics, containerPort: 9400}
{{- /* No startup probe: it would hold back the Ray head, which serve waits for. */}}
readinessProbe:
  httpGet: {path: /readyz, port: 8400}
  periodSeconds: 5
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: 8400}
  initialDelaySeconds: 150
  timeoutSeconds: 5
  failureThreshold: 6
resources: {{ toJson .Values.server.resources }}
volumeMounts:
  {{- include "gavel.rayMounts" . | nindent 2 }}
  - {name: config, mountPath: /etc/gavel, readOnly: true}
  {{- if .Values.nats.filesSecret }}
  - {name: nats-files, mountPath: /etc/nats-files, readOnly: true}
  {{- end }}
{{- end }}
