services:
  db:
    image: debian
    user: postgres
    command:
      - sh
      - -ec
      - |
        PATH=$$(echo /usr/lib/postgresql/*/bin):$$PATH
        if [ ! -e "$$PGDATA" ]; then
          initdb --no-sync --auth-host=scram-sha-256 --pwfile=/run/secrets/password
          echo 'host all all all scram-sha-256' >>"$$PGDATA/pg_hba.conf"
        fi
        exec postgres -h '*'
    environment:
      PGDATA: /var/lib/postgresql/data
    stop_signal: SIGINT
    tmpfs: ["/run/postgresql:mode=1777"]
    secrets: [password]
    volumes: [rows:/var/lib/postgresql]
    networks: [back]
    healthcheck: &often
      test: [CMD, pg_isready]
      interval: 200ms
      retries: 200

  cache:
    image: debian
    user: redis
    command: redis-server --dir /var/lib/redis --appendonly yes --protected-mode no
    volumes: [hits:/var/lib/redis]
    networks: [back]
    healthcheck: {<<: *often, test: redis-cli ping | grep PONG}

  schema:
    image: debian
    command: sh -c 'PGPASSWORD=$$(cat /run/secrets/password) psql -h db -U postgres -c "create table if not exists visits (at timestamp)"'
    secrets: [password]
    networks: [back]
    depends_on:
      db: {condition: service_healthy}

  app:
    build: app
    secrets: [password]
    networks: [front, back]
    depends_on:
      schema: {condition: service_completed_successfully}
      cache: {condition: service_healthy}

  proxy:
    image: debian
    command: [nginx, -g, daemon off;]
    ports: ["8080:80"]
    volumes: [./nginx.conf:/etc/nginx/sites-available/default:ro]
    networks: [front]
    depends_on:
      app: {condition: service_healthy}

networks:
  front:
  back: {internal: true}
volumes:
  rows:
  hits:
secrets:
  password: {file: password.txt}
