# flags: --build-arg http_proxy=http://127.0.0.1:1
FROM base
RUN echo $http_proxy >/f
