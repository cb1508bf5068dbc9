FROM base
COPY a.txt /renamed
COPY a.txt run.sh /new/folder/
COPY a.txt /etc
COPY ["two words.txt", "/with space"]
