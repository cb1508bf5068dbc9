name: example-stack

services:
  web:
    image: nginx:alpine
    ports: ["8080:80"]
    volumes: ["pages:/usr/share/nginx/html:ro"]
    depends_on:
      render: {condition: service_completed_successfully}

  # Writes a page from what is in the store.
  render:
    image: redis:7
    user: root
    command: sh -c 'echo "deployment $$(redis-cli -h store incr deployments)" >/pages/index.html'
    volumes: ["pages:/pages"]
    depends_on:
      store: {condition: service_healthy}

  store:
    image: redis:7
    healthcheck: {test: [CMD, redis-cli, ping], interval: 200ms, retries: 100}

volumes:
  pages:
