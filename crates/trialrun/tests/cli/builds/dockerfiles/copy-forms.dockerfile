FROM debian:bookworm-slim
WORKDIR /out
COPY src/ app/
COPY tool.sh /usr/local/bin/tool
COPY tool.sh latest.md ./both/
COPY docs/*.md none-* /out/globbed/
COPY ["odd name/a file.txt", "/out/with space/"]
COPY {{name}} deep/er/renamed
COPY src/lib /srv
COPY s*/l*/v*.py .
COPY ../src/./main.py ../out/app/lib
