module kern/scripts

go 1.26.0

require (
	github.com/BurntSushi/toml v1.5.0
	golang.org/x/sys v0.51.0
	kern/lib v0.0.0
)

replace kern/lib => ../lib
