FROM debian:bookworm-slim
RUN groupadd -g 700 team && groupadd -g 800 own && useradd -u 1500 -g own dev && install -d -m 2775 -g team /out
ARG WHO=dev
COPY --chown=dev src /out/by-name/inner
COPY --chown=${WHO}:team tool.sh /out/pair/
COPY --chown=4321 docs/a.md /out/number
COPY --chown=0:team --chmod=645 docs /out/locked/
COPY --chmod=0755 src/main.py /out/
COPY --chown=dev:team src/lib /out
USER dev
COPY docs/b.md /opt/still-roots/
WORKDIR /home/dev/work
