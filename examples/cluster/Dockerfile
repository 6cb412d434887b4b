# A worker's image. The context holds `trialrun`, built with `--features cluster`.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*
COPY trialrun /usr/local/bin/trialrun
