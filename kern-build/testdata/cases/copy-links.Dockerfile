FROM base
COPY links /kept
COPY links/to-a /followed
