FROM base
COPY src /code
COPY src/sub/ /srv/tree/
