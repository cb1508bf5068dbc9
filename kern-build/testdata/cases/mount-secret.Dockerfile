# flags: --secret id=token,src=token
FROM base
RUN --mount=type=secret,id=token,target=/token wc -c </token >/size
RUN --mount=type=secret,id=absent test ! -e /run/secrets/absent
