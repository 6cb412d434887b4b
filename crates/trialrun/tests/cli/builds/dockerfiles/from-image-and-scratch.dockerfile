FROM scratch AS files
COPY tool.sh /bin/
COPY docs /share/docs

FROM debian:bookworm-slim AS whole
RUN mkdir /out && echo inner >/out/inner

FROM scratch
COPY --from=whole / /
COPY --from=files / /out/
COPY --from=docker.io/library/debian:bookworm-slim /etc/skel/.bash_logout /out/logout
