# The small image, with a published project in /app and a fault planted in it.
FROM debian:bookworm-slim AS small
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        ca-certificates curl git patch procps python3 python3-pip python3-pytest \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /app

# A stage of its own keeps the patch and the original out of every layer. Recorded hashes and
# file times would show which files were changed.
FROM small AS planted
COPY requirements.txt plant.patch /tmp/
RUN pip install --no-compile --no-deps --require-hashes --target /app -r /tmp/requirements.txt \
    && patch -p1 --no-backup-if-mismatch -i /tmp/plant.patch \
    && rm /app/*.dist-info/RECORD \
    && find /app -exec touch -t 202001010000 {} + \
    && echo __pycache__ >.gitignore \
    && git init -q -b main \
    && git add . \
    && git -c user.name=import -c user.email=import@example.com commit -q -m Import

FROM small
COPY --from=planted /app/ /app/
