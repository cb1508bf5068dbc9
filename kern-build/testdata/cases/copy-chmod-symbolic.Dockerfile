FROM base
COPY --chmod=u=rwX,g=rX,o= a.txt run.sh /m/
