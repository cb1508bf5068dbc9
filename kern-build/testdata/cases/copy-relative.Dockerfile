FROM base
WORKDIR /w
COPY a.txt .
COPY ./src/sub ./in
COPY /b.txt ../up.txt
