FROM base
RUN mv /srv/tree /srv/moved
