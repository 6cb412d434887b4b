FROM debian:bookworm-slim
COPY . /out
RUN rm /out/bundle.*
