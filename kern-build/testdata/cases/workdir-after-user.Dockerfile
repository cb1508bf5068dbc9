FROM base
USER app
WORKDIR /work/deep
RUN touch mine
