FROM base
RUN --mount=type=tmpfs,target=/m touch /m/gone && stat -f -c %T /m >/kind
