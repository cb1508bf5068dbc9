module kern/kern

go 1.26.0

require kern/lib v0.0.0

require golang.org/x/sys v0.51.0 // indirect

replace kern/lib => ../lib
