# flags: --target wanted
FROM base AS unused
RUN false
FROM base AS wanted
RUN touch /wanted
FROM base
RUN false
