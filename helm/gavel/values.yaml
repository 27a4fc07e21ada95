# No image is published. Build the Dockerfile, or an image on top of it, and push it.
image:
  repository: gavel
  tag: ""  # default: the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# gavel.toml, as YAML. The chart adds the plugins below, and the bundled NATS and Weaviate.
config: {}

# Files beside gavel.toml, by name. Each *.py that does not start with _ is loaded as a plugin.
plugins: {}

# For gavel serve and the workers: the models' keys, and whatever plugins read.
env: []
envFrom: []

# A Secret to use in place of the generated one. Its keys: admin_token and auth_token (Ray's);
# for the bundled NATS, nats_password and nats_route_password; for Weaviate, weaviate_api_key.
existingSecret: ""

server:
  # For gavel serve alone: the users' tokens and the webhooks' secrets.
  envFrom: []
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}

ray:
  # The version in the image.
  version: 2.61.0
  head:
    resources:
      requests: {cpu: 500m, memory: 1Gi}
      limits: {memory: 2Gi}
    scheduling: {}  # nodeSelector, tolerations, affinity, priorityClassName, runtimeClassName
  # Groups by name. Ray takes a worker's size from its limits, and its GPUs from nvidia.com/gpu there.
  workers:
    default:
      replicas: 2
      maxReplicas: 10  # with the autoscaler
      resources:
        requests: {cpu: "1", memory: 4Gi}
        limits: {cpu: "2", memory: 4Gi}
      # What each worker offers to a specialist's `resources`, such as {warehouse: 1}.
      customResources: {}
      scheduling: {}
  autoscaler:
    enabled: false
    idleTimeoutSeconds: 300

nats:
  # If false, give `urls`, and the credentials under config.nats.
  bundled: true
  urls: []
  # A Secret with TLS or credentials files, which gavel serve finds in /etc/nats-files.
  filesSecret: ""
  image: nats:2.15.3-alpine
  # These three are fixed at the first install.
  replicas: 3
  size: 20Gi
  storageClass: ""
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}
  scheduling: {}

weaviate:
  # If false, config.memory decides: your own Weaviate, or by default the embedded index.
  bundled: true
  image: semitechnologies/weaviate:1.40.4
  # These two are fixed at the first install.
  size: 10Gi
  storageClass: ""
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}
  scheduling: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

ingress:
  enabled: false
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

networkPolicy:
  enabled: true
  # Who may reach the API, as NetworkPolicy peers. kubectl port-forward needs no entry.
  apiFrom: []
  metricsFrom:
    - namespaceSelector: {}
      podSelector: {matchLabels: {app.kubernetes.io/name: prometheus}}
  # Where Ray's pods may connect, besides DNS and the chart's own pods: anywhere but the cloud's
  # metadata service, since models, the web and plugins' services can be anywhere.
  egress:
    - to:
        - namespaceSelector: {}
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.169.254/32]}
        - ipBlock: {cidr: "::/0", except: ["fd00:ec2::254/128", "fd20:ce::254/128"]}

monitoring:
  # The dashboard, and where the Prometheus operator is installed, the PodMonitor and the alerts.
  enabled: true
  # kube-prometheus-stack selects monitors and rules by the name of its own release.
  labels: {release: prometheus}
  spendAlertUsdPerHour: 10
