{{- $name := include "gavel.name" . -}}
{{- $ray := .Values.ray -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-ray
  labels: {{- include "gavel.labels" . | nindent 4 }}
data:
  {{- /* Without this file in its home, Ray asks cloud metadata addresses where it is running. */}}
  ray_bootstrap_config.yaml: "{}"
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: {{ $name }}
  labels: {{- include "gavel.labels" . | nindent 4 }}
spec:
  rayVersion: {{ quote $ray.version }}
  authOptions: {mode: token, secretName: {{ include "gavel.secret" . | quote }}}
  {{- /* There is no rolling update. Without this, running pods would keep their old spec. */}}
  upgradeStrategy: {type: Recreate}
  {{- if $ray.autoscaler.enabled }}
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: {{ int $ray.autoscaler.idleTimeoutSeconds }}
    securityContext: {{ toJson .Values.securityContext }}
    env: {{- include "gavel.rayEnv" . | nindent 6 }}
    volumeMounts: {{- include "gavel.rayMounts" . | nindent 6 }}
  {{- end }}
  headGroupSpec:
    {{- /* KubeRay then lets workers reach a head that is not ready, as it is until one has joined. */}}
    serviceType: ClusterIP
    rayStartParams:
      {{- include "gavel.rayStartParams" . | nindent 6 }}
      {{- /* So no agent, and no generated code, runs beside the users' tokens. */}}
      num-cpus: "0"
      include-dashboard: "false"
    template:
      metadata:
        labels: {{- include "gavel.podLabels" (list . "head") | nindent 10 }}
        annotations:
          kubectl.kubernetes.io/default-container: serve
          {{- /* Serve reloads the rest of its config as it runs. */}}
          checksum/nats: {{ pick .Values.config "nats" | toJson | sha256sum | quote }}
          {{- include "gavel.tolerationsHash" $ray.head.scheduling | nindent 10 }}
      spec:
        {{- include "gavel.pod" (list . "head" $ray.head.scheduling) | nindent 8 }}
        automountServiceAccountToken: {{ $ray.autoscaler.enabled }}
        {{- /* A Ray driver finds its node by looking for a raylet among the processes. */}}
        shareProcessNamespace: true
        initContainers:
          - {{ include "gavel.serve" . | indent 12 | trim }}
        containers:
          - name: ray
            {{- include "gavel.container" . | nindent 12 }}
            {{- include "gavel.rayProbes" . | nindent 12 }}
            ports: [{name: gcs-server, containerPort: 6379}]
            resources: {{ toJson $ray.head.resources }}
            volumeMounts: {{- include "gavel.rayMounts" . | nindent 14 }}
        volumes:
          {{- include "gavel.rayVolumes" . | nindent 10 }}
          - name: config
            configMap: {name: {{ $name }}}
          {{- with .Values.nats.filesSecret }}
          - name: nats-files
            secret: {secretName: {{ quote . }}}
          {{- end }}
  workerGroupSpecs:
    {{- range $group, $workers := $ray.workers }}
    {{- $most := int (ternary (default $workers.replicas $workers.maxReplicas) $workers.replicas $ray.autoscaler.enabled) }}
    {{- if lt $most (int $workers.replicas) }}
    {{- fail (printf "ray.workers.%s: raise maxReplicas to at least replicas." $group) }}
    {{- end }}
    - groupName: {{ quote $group }}
      replicas: {{ int $workers.replicas }}
      minReplicas: {{ int $workers.replicas }}
      maxReplicas: {{ $most }}
      {{- with $workers.customResources }}
      resources:
        {{- range $resource, $amount := . }}
        {{ quote $resource }}: {{ int $amount | quote }}
        {{- end }}
      {{- end }}
      rayStartParams: {{- include "gavel.rayStartParams" $ | nindent 8 }}
      template:
        metadata:
          labels: {{- include "gavel.podLabels" (list $ "worker") | nindent 12 }}
          annotations: {{- include "gavel.tolerationsHash" (default dict $workers.scheduling) | nindent 12 }}
        spec:
          {{- include "gavel.pod" (list $ "worker" (default dict $workers.scheduling)) | nindent 10 }}
          automountServiceAccountToken: false
          containers:
            - name: ray
              {{- include "gavel.container" $ | nindent 14 }}
                {{- with $.Values.env }}
                {{- toYaml . | nindent 16 }}
                {{- end }}
              envFrom: {{ toJson $.Values.envFrom }}
              {{- include "gavel.rayProbes" $ | nindent 14 }}
              resources: {{ toJson $workers.resources }}
              volumeMounts: {{- include "gavel.rayMounts" $ | nindent 16 }}
          volumes: {{- include "gavel.rayVolumes" $ | nindent 12 }}
    {{- end }}
