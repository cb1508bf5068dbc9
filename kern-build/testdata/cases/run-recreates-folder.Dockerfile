FROM base
RUN mkdir -p /q/sub && touch /q/sub/stale
RUN rm -rf /q /srv/tree && mkdir -p /q/sub /srv/tree
RUN test ! -e /q/sub/stale && test ! -e /srv/tree/leaf
