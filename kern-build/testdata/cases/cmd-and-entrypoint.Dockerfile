FROM base
CMD ["a", "b c"]
ENTRYPOINT ["/bin/echo", "-n"]
