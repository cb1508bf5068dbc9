FROM base
RUN --mount=type=bind,source=src,target=/made/here,rw echo lost >/made/here/main.c
RUN --mount=source=src/main.c,target=/file cat /file >/f
