FROM base
RUN --mount=type=cache,target=/m echo cached >/m/f
RUN --mount=type=cache,target=/m cat /m/f >/seen
