module kern/kern-top

go 1.26.0

require kern/lib v0.0.0

replace kern/lib => ../lib
