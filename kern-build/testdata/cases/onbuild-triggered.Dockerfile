FROM triggers
RUN cat /copied >/after
