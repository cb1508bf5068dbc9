FROM base
COPY --chmod=600 run.sh /private
COPY --chmod=0750 --chown=1:2 src/sub/deep.c /both
