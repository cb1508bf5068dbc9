FROM base
COPY --link src /code
COPY --link --chown=5:6 a.txt /srv/tree/
RUN cat /code/main.c >/seen
