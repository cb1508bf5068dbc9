FROM base
ADD a.txt src /added/
ADD plain.gz /
