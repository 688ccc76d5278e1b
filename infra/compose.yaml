# MLflow, PostgreSQL and an S3 server, for one machine. No password has a default:
#   (umask 077; for name in POSTGRES_PASSWORD AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY; do
#      echo "$name=$(openssl rand -hex 16)"; done > .env)
#   docker compose up --detach
#   set -a; . ./.env; AWS_ENDPOINT_URL=http://127.0.0.1:8333 MLFLOW_TRACKING_URI=http://127.0.0.1:5000
name: raydehaze

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?set it in .env}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?set it in .env}

x-mlflow-image: &mlflow-image
  build:
    dockerfile_inline: |
      FROM python:3.14-slim
      RUN pip install --no-cache-dir mlflow==3.19.0 boto3 'psycopg[binary]'
      USER nobody

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mlflow]
      interval: 5s
      retries: 20

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port asks for keys, so only it may be published.
    command: [server, -dir=/data, -s3, -volume.max=0, -master.volumeSizeLimitMB=1024]
    environment: *s3-keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: [s3:/data]

  bucket:
    <<: *mlflow-image
    restart: on-failure
    depends_on: [s3]
    environment:
      <<: *s3-keys
      AWS_ENDPOINT_URL: http://s3:8333
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3", "us-east-1")
        if "raydehaze" not in [each["Name"] for each in s3.list_buckets()["Buckets"]]:
            s3.create_bucket(Bucket="raydehaze")

  mlflow:
    <<: *mlflow-image
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_started}
    environment:
      <<: *s3-keys
      AWS_ENDPOINT_URL: http://s3:8333
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}  # Not in the URI, which MLflow logs.
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_SERVER_ALLOWED_HOSTS: localhost:5000,127.0.0.1:5000,mlflow:5000
    working_dir: /tmp
    command:
      - mlflow
      - server
      - --host=0.0.0.0  # The container's own interfaces.
      - --port=5000
      - --backend-store-uri=postgresql://mlflow@postgres/mlflow
      - --artifacts-destination=s3://raydehaze/mlflow
    ports: ["127.0.0.1:5000:5000"]

volumes:
  postgres:
  s3:
