FROM scratch
COPY --from=base /etc/passwd /srv/tree /files/
