FROM debian:bookworm-slim
WORKDIR /out
ARG WHO=world
RUN <<EOF
set -e
# A comment stays in the script.
echo "hello $WHO" >script
mkdir made
EOF
RUN <<'END'
#!/bin/bash
echo {1..3} >shebang
END
RUN cat <<ONE >one && cat <<-'TWO' >two
FROM $WHO
ONE
	no $WHO
TWO
COPY <<EOF /out/expanded
hello ${WHO}
EOF
COPY --chmod=755 <<-"EOF" /usr/local/bin/greet
	#!/bin/sh
	echo "$1" 'and' \$WHO
	EOF
COPY <<first.txt <<second.txt /out/both/
1
first.txt
2
second.txt
