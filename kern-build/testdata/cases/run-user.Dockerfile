FROM base
USER app
RUN { id -u; id -g; id -G | tr ' ' '\n' | sort -u; echo $HOME; } >/tmp/who
USER 4321:8765
RUN { id -u; id -g; } >/tmp/number
USER app:staff
RUN id -g >/tmp/group
