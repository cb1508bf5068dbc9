FROM base
RUN echo x >/a && ln /a /b && ln -s /nowhere /c && mkfifo /p
RUN stat -c %h /a >/count
