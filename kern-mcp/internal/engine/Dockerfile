FROM node:22.21.1-bookworm-slim AS node

FROM python:3.12.12-slim-bookworm
COPY --from=node /usr/local /opt/node
ENV PATH=$PATH:/opt/node/bin
# The base has no bytecode for the standard library, and a box's read-only root could not keep any.
RUN pip install --no-cache-dir --disable-pip-version-check --root-user-action=ignore --only-binary=:all: \
        numpy==2.5.4 pandas==3.0.6 matplotlib==3.11.2 \
    && python3 -m compileall -q -j 0 -x '/(site-packages|tests?)/' /usr/local/lib/python3.12 \
    && python3 -c 'import numpy, pandas, matplotlib' \
    && node --version
