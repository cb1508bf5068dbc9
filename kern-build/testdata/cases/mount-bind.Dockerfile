FROM base AS other
RUN mkdir /o && echo other >/o/f
FROM base
RUN --mount=type=bind,source=src,target=/m cat /m/main.c >/context && ! touch /m/x
RUN --mount=type=bind,from=other,source=/o,target=/m cat /m/f >/stage
