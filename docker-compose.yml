# docker compose up --build --wait
# docker compose exec woodlot cat /data/api-key
#
# With models in an S3 store:
# WOODLOT_STORAGE_URL=s3://woodlot docker compose --profile s3 up --build --wait
#
# With a Dask cluster:
# WOODLOT_DASK_SCHEDULER=tcp://scheduler:8786 docker compose --profile dask up --build --wait

x-woodlot: &woodlot
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  woodlot:
    <<: *woodlot
    ports:
      - "${WOODLOT_PUBLISH:-127.0.0.1:8000}:8000"
    environment:
      WOODLOT_DATABASE_URL: postgresql+psycopg://woodlot:${POSTGRES_PASSWORD:-woodlot}@postgres/woodlot
      WOODLOT_API_KEY: ${WOODLOT_API_KEY:-}
      WOODLOT_API_KEYS: ${WOODLOT_API_KEYS:-}
      WOODLOT_DASK_SCHEDULER: ${WOODLOT_DASK_SCHEDULER:-}
      WOODLOT_STORAGE_URL: ${WOODLOT_STORAGE_URL:-}
      AWS_ENDPOINT_URL: http://store:9000
      AWS_ACCESS_KEY_ID: woodlot
      AWS_SECRET_ACCESS_KEY: ${STORE_PASSWORD:-woodlot-store}
    volumes:
      - data:/data
    networks: [default, database, cluster]
    depends_on:
      postgres:
        condition: service_healthy
      store:
        condition: service_healthy
        required: false
    stop_grace_period: 40s

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: woodlot
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-woodlot}
    volumes:
      - postgres:/var/lib/postgresql/data
    networks: [database]
    healthcheck:
      # Over TCP, because the temporary server that sets up a new database answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=woodlot]
      interval: 3s
      retries: 20

  store:
    image: minio/minio:RELEASE.2025-01-20T14-49-07Z
    profiles: [s3]
    restart: unless-stopped
    entrypoint: [sh, -c, "mkdir -p /data/woodlot && exec minio server /data"] # the folder becomes the bucket
    environment:
      MINIO_ROOT_USER: woodlot
      MINIO_ROOT_PASSWORD: ${STORE_PASSWORD:-woodlot-store}
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
    volumes:
      - store:/data
    networks: [database]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 3s
      retries: 20

  # Dask runs any code that it is sent, so its ports are never published.
  scheduler:
    <<: *woodlot
    profiles: [dask]
    command: [dask, scheduler, --port=8786, --no-dashboard]
    networks: [cluster]
    healthcheck:
      disable: true

  worker:
    <<: *woodlot
    profiles: [dask]
    command: [dask, worker, "tcp://scheduler:8786", --nworkers=1, --no-dashboard]
    networks: [cluster]
    depends_on: [scheduler]
    deploy:
      replicas: 2
    healthcheck:
      disable: true

networks:
  database:
    internal: true
  cluster:
    internal: true

volumes:
  data:
  store:
  postgres:
