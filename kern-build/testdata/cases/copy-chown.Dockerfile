FROM base
COPY --chown=app:staff a.txt /named
COPY --chown=12:34 src /numbered/deep
COPY --chown=app a.txt /user
COPY --chown=56 a.txt /number
