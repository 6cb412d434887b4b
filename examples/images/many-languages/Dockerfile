# The small image, with C, C++, Go, Java, Node and Rust. The workspace is the folder app/.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        ca-certificates curl git patch procps python3 python3-pip python3-pytest \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /app
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        cargo default-jdk-headless g++ gcc golang-go make nodejs rustc \
    && rm -rf /var/lib/apt/lists/*
COPY app/ /app/
