# Stand-ins for the official images that the examples name, with the same paths, ports and variables.
FROM debian AS python

FROM debian AS redis
RUN install -d -o redis /data
VOLUME /data
WORKDIR /data
USER redis
CMD ["redis-server", "--protected-mode", "no"]

FROM debian AS nginx
RUN echo 'user www-data; events {} http { server { listen 80; root /usr/share/nginx/html; } }' >/etc/nginx/nginx.conf
CMD ["nginx", "-g", "daemon off;"]

FROM debian AS postgres
ENV PGDATA=/var/lib/postgresql/data
RUN install -d -m 700 -o postgres -g postgres $PGDATA /run/postgresql && ln -s /usr/lib/postgresql/*/bin/* /usr/local/bin
USER postgres
STOPSIGNAL SIGINT
CMD test -e $PGDATA/PG_VERSION || initdb --no-sync --pwfile "$POSTGRES_PASSWORD_FILE"; exec postgres

FROM debian AS registry
COPY --from=host-programs docker-registry /usr/bin/
RUN echo '{version: 0.1, storage: {filesystem: {rootdirectory: /var/lib/registry}}, http: {addr: ":5000"}}' >/etc/registry.yml
VOLUME /var/lib/registry
CMD ["docker-registry", "serve", "/etc/registry.yml"]
