# flags: --build-arg TAG=latest
ARG IMAGE=base
ARG TAG=none
ARG HIDDEN=h
FROM $IMAGE:${TAG}
ARG IMAGE
RUN echo "$IMAGE|${HIDDEN-unset}" >/f
