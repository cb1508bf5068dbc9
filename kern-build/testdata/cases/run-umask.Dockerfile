FROM base
RUN umask >/umask && touch /f && mkdir /d
