FROM base
RUN echo one >/one && mkdir -m 750 /made
