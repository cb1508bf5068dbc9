# escape=`
FROM base
ENV BACK=a\b
RUN echo "$BACK" `
    next >/f
