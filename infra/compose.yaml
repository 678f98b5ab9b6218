# One GPU server. The three secrets come from your shell, or from an .env file beside this one.
name: dfpn

x-image: &image
  image: ${DFPN_IMAGE:-dfpn:0.4.0}
  build: {context: .., dockerfile: infra/Dockerfile}

x-storage: &storage
  AWS_ENDPOINT_URL: http://minio:9000
  AWS_REGION: us-east-1
  AWS_ACCESS_KEY_ID: dfpn
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set S3_SECRET to 8 or more random characters}

x-cluster: &cluster
  <<: *storage
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set RAY_AUTH_TOKEN to a random string}

services:
  minio:
    image: quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z
    # A folder that is there at the start becomes a bucket.
    entrypoint: [sh, -c, "mkdir -p /data/dfpn && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: dfpn
      MINIO_ROOT_PASSWORD: ${S3_SECRET:?}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["storage:/data"]
    healthcheck: {test: [CMD, mc, ready, local], interval: 5s, retries: 12}
    restart: unless-stopped

  postgres:
    image: postgres:17.6-bookworm
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD to a random string}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck: {test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow], interval: 5s, retries: 12}
    restart: unless-stopped

  mlflow:
    <<: *image
    command: [mlflow, server, --host=0.0.0.0, --workers=2, "--artifacts-destination=s3://dfpn/mlflow"]
    environment:
      <<: *storage
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://mlflow@postgres/mlflow
      MLFLOW_SERVER_ALLOWED_HOSTS: "mlflow:5000,localhost:*,127.0.0.1:*"
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      minio: {condition: service_healthy}
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]
      interval: 5s
      retries: 24
    restart: unless-stopped

  ray:
    <<: *image
    command: [ray, start, --head, --block, --dashboard-host=0.0.0.0, --disable-usage-stats]
    environment:
      <<: *cluster
      DFPN_CACHE_GB: ${DFPN_CACHE_GB:-50}
    ports: ["127.0.0.1:8265:8265"]
    shm_size: 16gb
    volumes: ["cache:/var/cache/dfpn"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8265/api/gcs_healthz')"]
      interval: 5s
      retries: 24
    restart: unless-stopped

  # docker compose run --rm dfpn run --data /data --recipe dfpn-m
  dfpn:
    <<: *image
    profiles: [commands]
    entrypoint: [dfpn]
    environment:
      <<: *cluster
      DFPN_STORAGE: s3://dfpn/pipeline
      MLFLOW_TRACKING_URI: http://mlflow:5000
      RAY_ADDRESS: http://ray:8265
    volumes: ["${DFPN_DATA:-./data}:/data:ro"]
    depends_on:
      mlflow: {condition: service_healthy}
      ray: {condition: service_healthy}

volumes: {cache: {}, database: {}, storage: {}}
