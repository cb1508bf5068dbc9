FROM base
ENV WORD=no
RUN ["touch", "/two words", "/$WORD"]
