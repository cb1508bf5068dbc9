FROM base
COPY --parents src/*/deep.c a.txt /p/
COPY --parents src/./sub /q/
