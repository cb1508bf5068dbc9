FROM base
ARG SERVER
ADD $SERVER/a.txt /named
ADD $SERVER/packed.tar.gz /folder/
