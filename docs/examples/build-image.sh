#!/bin/sh
# Build an image in two stages, so that neither the sources nor the secret end up in it.
set -eu
work=$(mktemp -d)
cd "$work"
trap 'rm -rf "$work"; kern rmi -f example-app >/dev/null' EXIT

mkdir app
echo 'hello, NAME' >app/greeting.in
echo hunter2 >token
cat >app/Dockerfile <<'END'
FROM alpine AS build
ARG NAME=world
COPY greeting.in /src/
RUN --mount=type=secret,id=token test -s /run/secrets/token && sed "s/NAME/$NAME/" /src/greeting.in >/greeting

FROM alpine
COPY --from=build /greeting /greeting
USER nobody
CMD ["cat", "/greeting"]
END

kern build -q -t example-app --build-arg NAME=kern --secret id=token,src=token app | kern box
kern box --image example-app -- sh -c 'test -e /src || test -e /run/secrets/token || echo "no sources, no secret"'

# Prints:
#   hello, kern
#   no sources, no secret
