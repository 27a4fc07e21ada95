# Gavel on one machine, with Prometheus and Grafana. docs/deploy.md says what goes in .env.
name: gavel

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  gavel:
    <<: *service
    build: .
    init: true
    command: [bash, /opt/gavel/start.sh]
    env_file: .env
    environment:
      GAVEL_CONFIG: /etc/gavel/gavel.toml
      GAVEL_NATS: nats://nats:4222
      GAVEL_TOKEN: ${GAVEL_TOKEN:?set it in .env}
    volumes:
      - ./helm/compose/start.sh:/opt/gavel/start.sh:ro
      - ./helm/compose/config:/etc/gavel:ro
      - cache:/home/gavel/.cache
    shm_size: 256m
    ports: ["127.0.0.1:8400:8400"]
    extra_hosts: ["host.docker.internal:host-gateway"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8400/readyz')"]
      interval: 10s
      start_period: 2m
    depends_on: [nats]

  nats:
    <<: *service
    image: ${NATS_IMAGE:-nats:2.15.3-alpine}
    command: [nats-server, --config=/etc/nats/nats.conf]
    environment:
      # NATS parses a variable as config, in which 1k would be a number.
      QUOTED_PASSWORD: '"${NATS_PASSWORD:?set it in .env}"'
    volumes:
      - ./helm/compose/nats.conf:/etc/nats/nats.conf:ro
      - nats:/data

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    volumes:
      - ./helm/compose/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./helm/gavel/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/gavel.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    volumes:
      - ./helm/compose/grafana/datasources.yaml:/etc/grafana/provisioning/datasources/gavel.yaml:ro
      - ./helm/compose/grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/gavel.yaml:ro
      - ./helm/gavel/files/dashboard.json:/etc/dashboards/gavel.json:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]

volumes:
  cache:
  nats:
  prometheus:
  grafana:
