FROM base
COPY *.txt /text/
COPY src/*/d?ep.[ch] /c/
