# Python, pytest and git. The workspace is the folder app/ beside this file.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        ca-certificates curl git patch procps python3 python3-pip python3-pytest \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /app
COPY app/ /app/
