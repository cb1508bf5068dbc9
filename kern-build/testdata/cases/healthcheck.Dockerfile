FROM base
HEALTHCHECK --interval=5m --timeout=3s --start-period=1s --retries=2 CMD test -e /ok || exit 1
