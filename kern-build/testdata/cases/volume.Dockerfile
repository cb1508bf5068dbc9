FROM base
RUN mkdir /data /x /y && echo kept >/data/f
VOLUME /data
VOLUME ["/x", "/y"]
