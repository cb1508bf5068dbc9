from base
run echo a \
# a comment within
    b >/f
