FROM debian:bookworm-slim
WORKDIR /out
RUN --mount=type=cache,id=fixture,target=/var/cache/tool echo cached >/var/cache/tool/file
RUN --mount=type=cache,id=fixture,target=/mnt,sharing=locked,ro cp /mnt/file . && ! touch /mnt/new
RUN --mount=type=cache,target=/srv,uid=1500,gid=20,mode=0750 stat -c '%a %u:%g' /srv >owner
RUN --mount=type=tmpfs,target=/opt --mount=type=cache,target=/var/run/tool touch /opt/a /run/tool/a
# Docker 20.10 leaves the folders that it mounted on.
RUN rm -df /run/tool /var/cache/tool
