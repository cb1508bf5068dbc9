# flags: --build-arg V=argument
FROM base
ARG V
ENV V=variable
RUN echo $V >/f
