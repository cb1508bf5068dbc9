FROM base AS maker
RUN mkdir -p /out/d && echo made >/out/d/f && chown -R 3:4 /out/d && chmod 640 /out/d/f
FROM base
RUN echo second >/second
FROM scratch
COPY --from=maker /out /got
COPY --from=1 /second /
COPY --from=maker --chown=9:9 /out/d/f /mine
