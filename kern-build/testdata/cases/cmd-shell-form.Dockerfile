FROM base
CMD first
CMD echo "$HOME" && true
