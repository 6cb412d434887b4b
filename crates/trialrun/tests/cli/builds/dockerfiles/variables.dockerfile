ARG GLOBAL=above UNSEEN=hidden
FROM debian:bookworm-slim AS first
ARG GLOBAL
ARG INHERITED=first
ENV APP_A="one two" APP_B='$literal' APP_C=escaped\ space
ENV APP_OLD the older form
ENV APP_A=new APP_D=$APP_A APP_E=${NONE:-default}${APP_A:+set}
ARG APP_B=argument
RUN mkdir /out && touch "/out/in-its-stage-$APP_B"
FROM first
ARG LATE=argument
ENV LATE=variable DIR=/out/$GLOBAL
WORKDIR ${DIR}
WORKDIR ../next
RUN touch "$GLOBAL ${UNSEEN-unset} ${INHERITED-unset} $LATE $APP_B"
