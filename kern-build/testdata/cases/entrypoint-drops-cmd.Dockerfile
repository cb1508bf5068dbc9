FROM base
ENTRYPOINT exec sleep $TIME
