ARG BASE=debian:bookworm-slim
FROM $BASE AS base
ENV APP_BASE=yes
WORKDIR /opt/base
RUN echo shared >note

FROM base AS builder
RUN mkdir -p /made/sub && cd /made && echo a >a && ln a twin && ln -s /etc/passwd absolute \
    && echo b >sub/b && chown -R 1001:1002 . && chmod 4750 a && chmod 700 . sub \
    && ln -s made /link && echo gone >gone
RUN rm /made/gone

FROM base AS unused
RUN exit 1

FROM base
COPY --from=builder /made /out/kept
COPY --from=1 --chown=7:8 /link/sub/b /made/a /out/changed/
COPY --from=builder /made/sub /srv
COPY --from=Builder opt/base/note /out/relative
