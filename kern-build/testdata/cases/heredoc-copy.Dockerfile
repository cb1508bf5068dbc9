FROM base
ARG WORD=word
COPY --chmod=755 <<END /expanded
"$WORD"
END
COPY <<'one' <<two /d/
$WORD
one
2
two
