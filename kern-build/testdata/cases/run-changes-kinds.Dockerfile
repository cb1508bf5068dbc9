FROM base
RUN rm /etc/old && mkdir /etc/old && touch /etc/old/in && rm -r /srv/tree && echo file >/srv/tree
RUN rm /bin/vi && echo plain >/bin/vi
