FROM debian:bookworm-slim
ADD bundle.tar /out/plain
ADD bundle.tar.gz /out/gzip/
ADD bundle.tar.bz2 /out/bzip2
ADD bundle.tar.xz /opt
ADD plain.gz tool.sh docs /out/as-they-are/
ADD --chown=9:9 src/main.py /out/owned/
COPY bundle.tar /out/
RUN tar -tf /out/bundle.tar >/out/names && rm /out/bundle.tar
