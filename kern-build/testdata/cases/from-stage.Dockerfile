FROM base AS first
ENV FROM_FIRST=1
WORKDIR /w
RUN touch one
FROM first
RUN echo $FROM_FIRST >two
