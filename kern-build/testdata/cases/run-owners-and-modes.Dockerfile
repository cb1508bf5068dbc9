FROM base
RUN mkdir /d && cd /d && touch a b c && chown 1000:50 a && chmod 4711 a && chmod 0 b && chown 65534:65534 c /etc/old && chmod 1555 .
