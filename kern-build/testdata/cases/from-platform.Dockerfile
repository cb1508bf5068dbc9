FROM --platform=$BUILDPLATFORM base
RUN touch /f
