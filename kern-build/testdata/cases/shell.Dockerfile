FROM base
SHELL ["/bin/env", "WRAPPED=yes", "/bin/sh", "-c"]
RUN echo $WRAPPED >/f
CMD echo it
