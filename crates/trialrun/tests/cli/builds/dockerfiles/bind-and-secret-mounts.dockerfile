FROM debian:bookworm-slim AS builder
RUN mkdir /made && echo built >/made/file && chown 5:6 /made/file

FROM debian:bookworm-slim
WORKDIR /out
RUN --mount=target=/mnt ls -A /mnt /mnt/logs >context && ! touch /mnt/new
RUN --mount=type=bind,source=tool.sh,target=/opt/tool /opt/tool >ran
RUN --mount=source=src,target=/srv,rw rm /srv/main.py && ls /srv >changed
RUN --mount=from=builder,source=/made,target=made cp -a made/file .
# Docker 20.10 leaves the folders that it mounted on.
RUN rm -df made
RUN --mount=type=secret,id=TOKEN,target=/opt/token,mode=0440,uid=3 \
    stat -c '%a %u:%g %s' /opt/token >secret && cksum </opt/token >>secret
RUN --mount=type=secret,id=ABSENT,target=/opt/absent test ! -s /opt/absent
