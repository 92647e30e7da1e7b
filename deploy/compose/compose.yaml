# Triton with an example model, the exporter, Prometheus and Grafana. It needs no GPU.
name: triton-exporter

x-exporter: &exporter
  build: ../..
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  tap:
    <<: *exporter
    command: [tap, install, /opt/triton-tap]
    volumes: ["tap:/opt/triton-tap"]

  triton:
    image: ${TRITON_IMAGE:-nvcr.io/nvidia/tritonserver:25.06-py3}
    command: [tritonserver, --model-repository=/models]
    depends_on:
      tap: {condition: service_completed_successfully}
    environment:
      LD_PRELOAD: /opt/triton-tap/libtriton_tap.so
      TRITON_TAP_DIR: /opt/triton-tap
    shm_size: 1gb
    volumes:
      - tap:/opt/triton-tap
      - ./models:/models:ro
    ports: ["127.0.0.1:8000:8000", "127.0.0.1:8001:8001"]

  exporter:
    <<: *exporter
    command: [run]
    depends_on:
      tap: {condition: service_completed_successfully}
    environment:
      TRITON_EXPORTER_TRITON_HTTP: http://triton:8000
      TRITON_EXPORTER_TRITON_GRPC: triton:8001
      TRITON_EXPORTER_TRITON_METRICS: http://triton:8002/metrics
      TRITON_EXPORTER_TAP_DIR: /opt/triton-tap
      TRITON_EXPORTER_POD: triton
      TRITON_EXPORTER_NODE: docker
    tmpfs: ["/tmp:size=16m,mode=1777"]
    volumes: ["tap:/opt/triton-tap:ro"]
    ports: ["127.0.0.1:8003:8003"]

  traffic:
    <<: *exporter
    entrypoint: [python3, /traffic.py, "http://triton:8000"]
    init: true
    volumes: ["./traffic.py:/traffic.py:ro"]

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yaml:/etc/prometheus/rules.yaml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: docker.io/grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/batching.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/triton.yaml:ro
      - ../../dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  tap:
