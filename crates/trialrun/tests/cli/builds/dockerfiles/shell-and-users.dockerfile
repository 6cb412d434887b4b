FROM debian:bookworm-slim
RUN install -d -m 1777 /out && useradd -m -u 1500 -G staff dev
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
run echo {a,b} \
    # A comment does not end the line.

    c >/out/bash; false | true; echo $? >>/out/bash
USER dev
RUN id >/out/dev; echo ~ >>/out/dev; umask >>/out/dev
USER 2000:staff
RUN ["/bin/sh", "-c", "id -G >/out/number"]
VOLUME /srv/data
ENTRYPOINT ["/usr/bin/env"]
CMD ["sleep", "infinity"]
