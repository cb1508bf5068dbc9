FROM base
RUN rm /etc/old /bin/vi && rm -r /srv/tree
