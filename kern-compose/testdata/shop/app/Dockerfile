FROM debian
RUN useradd app && echo 'app ALL=NOPASSWD: ALL' >/etc/sudoers.d/app
COPY app.py /
USER app
HEALTHCHECK --interval=200ms --retries=200 CMD ["bash", "-c", ": </dev/tcp/127.0.0.1/8000"]
CMD ["python3", "/app.py"]
