# flags: --build-arg GIVEN=yes --build-arg LATE=x
FROM base
ARG GIVEN=no
ARG KEPT=default
ARG NONE
RUN echo "$GIVEN|$KEPT|${NONE-unset}|${LATE-unset}" >/f
ARG LATE
ENV SAVED=$LATE
