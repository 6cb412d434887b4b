# The small image, with Chromium. The workspace is the folder app/ beside this file.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        ca-certificates curl git patch procps python3 python3-pip python3-pytest \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /app
RUN apt-get update \
    && apt-get install -y --no-install-recommends chromium fonts-dejavu-core \
    && rm -rf /var/lib/apt/lists/*
COPY app/ /app/
