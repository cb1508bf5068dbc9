module kern/scripts

go 1.26.0
