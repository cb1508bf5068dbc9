# flags: --label given=flag
FROM base
ARG V=1.2
LABEL a=1 "b c"="d e" version=$V
LABEL inherited=changed
