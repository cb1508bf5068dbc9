FROM base
COPY a.txt /etc/old
COPY b.txt /etc/old
