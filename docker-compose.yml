# docker compose up                                               demo traffic
# TAILSPAN_UPSTREAM=https://api.openai.com/v1 docker compose up   your own, sent to localhost:4080
# TAILSPAN_CONFIG=./tailspan.yaml docker compose up               with your upstreams and budgets
# COMPOSE_PROFILES=database docker compose up                     with PostgreSQL, which keeps the records
#
# Grafana is at http://localhost:3000. Nothing here asks for a login, so every port stays on loopback.
# Only the proxy prints here. For another service's log, run `docker compose logs NAME`.
name: tailspan

services:
  tailspan:
    build: .
    entrypoint:
      - sh
      - -c
      - |
        echo "Grafana is at http://localhost:${GRAFANA_PORT:-3000} once it has started." >&2
        if [ -n "$$TAILSPAN_UPSTREAM$$TAILSPAN_CONFIG" ]; then exec tailspan serve --quiet; else exec tailspan demo --quiet; fi
    environment:
      TAILSPAN_UPSTREAM: ${TAILSPAN_UPSTREAM:-}
      TAILSPAN_CONFIG: ${TAILSPAN_CONFIG:+/etc/tailspan.yaml}
      TAILSPAN_NOTIFY: ${TAILSPAN_NOTIFY:-}
      TAILSPAN_ADMIN_TOKEN: ${TAILSPAN_ADMIN_TOKEN:-}
      TAILSPAN_DATABASE: ${COMPOSE_PROFILES:+postgres://tailspan:tailspan@postgres/tailspan}
      TAILSPAN_METRICS_NATIVE: ${TAILSPAN_METRICS_NATIVE:-true}
      OTEL_EXPORTER_OTLP_ENDPOINT: http://tempo:4318
    ports:
      - 127.0.0.1:4080:4080
      - 127.0.0.1:9464:9464
    volumes:
      - tailspan:/data
      # A mount cannot be optional: without TAILSPAN_CONFIG the example stands in, and is not read.
      - type: bind
        source: ${TAILSPAN_CONFIG:-./config/tailspan.example.yaml}
        target: /etc/tailspan.yaml
        read_only: true
    extra_hosts:
      - host.docker.internal:host-gateway
    # Open streams get `drain` (10m) to finish, and telemetry 10 s more. An idle proxy stops at once.
    stop_grace_period: 10m20s
    depends_on: [tempo]
    restart: unless-stopped

  postgres:
    profiles: [database]
    image: postgres:17.6
    attach: false
    # It has no port on the host. For SQL, run `docker compose exec postgres psql -U tailspan`.
    environment:
      POSTGRES_USER: tailspan
      POSTGRES_PASSWORD: tailspan
    volumes:
      - postgres:/var/lib/postgresql/data
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.14.0
    attach: false
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
      - --web.external-url=http://localhost:9090
    environment:
      # For the links in alerts.
      GRAFANA_PORT: ${GRAFANA_PORT:-3000}
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - prometheus:/prometheus
      - ./config/stack/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./config/alerts.yml:/etc/alerts.yml:ro
    configs:
      - { source: admin-token, target: /etc/prometheus/admin-token }
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.34.0
    attach: false
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
      - --web.external-url=http://localhost:9093
    ports:
      - 127.0.0.1:9093:9093
    volumes:
      - alertmanager:/alertmanager
      - ./config/stack/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
    extra_hosts:
      - host.docker.internal:host-gateway
    restart: unless-stopped

  tempo:
    image: grafana/tempo:3.0.3
    attach: false
    command: [-target=all, -config.file=/etc/tempo.yaml]
    ports:
      # For your app's own spans, so that a trace shows them around the proxy's.
      - 127.0.0.1:4318:4318
    volumes:
      - tempo:/var/tempo
      - ./config/stack/tempo.yaml:/etc/tempo.yaml:ro
    restart: unless-stopped

  grafana:
    image: grafana/grafana:13.1.3
    attach: false
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      # A trace opens in Explore, which a viewer has only with this.
      GF_USERS_VIEWERS_CAN_EDIT: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/tailspan.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    ports:
      - 127.0.0.1:${GRAFANA_PORT:-3000}:3000
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana:/etc/grafana/dashboards:ro
      - ./config/stack/grafana-datasources.yml:/etc/grafana/provisioning/datasources/tailspan.yml:ro
      - ./config/stack/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/tailspan.yml:ro
    depends_on: [prometheus, tempo]
    restart: unless-stopped

configs:
  # For the scrape. A proxy that has no token ignores it.
  admin-token:
    content: ${TAILSPAN_ADMIN_TOKEN:-none}

volumes:
  tailspan:
  postgres:
  prometheus:
  alertmanager:
  tempo:
  grafana:
