FROM base
RUN ln -s /srv/tree /way
COPY a.txt /way/
COPY src/sub /way
