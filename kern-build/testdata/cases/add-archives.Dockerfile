FROM base
ADD packed.tar /t
ADD packed.tar.gz /g/
ADD packed.tar.xz /srv/tree
COPY packed.tar.gz /whole/
