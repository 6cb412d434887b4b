FROM debian:bookworm-slim
RUN mkdir -p /out/real /out/replaced/old && cd /out && ln -s real door && ln -s /srv far \
    && echo old >target && ln -s target alias && chmod 750 real
COPY docs/a.md /out/door/
COPY docs/b.md /out/far
COPY docs/keep.md /out/alias
COPY src/lib /out/door/lib
RUN rm -r /out/replaced /media && mkdir /out/replaced && touch /out/replaced/new
COPY tool.sh /bin/
RUN ls /usr/bin/tool.sh >/out/through-bin
