FROM base
COPY --exclude=sub --exclude=*.h src /code
