module kern/scripts

go 1.26.0

require (
	github.com/BurntSushi/toml v1.5.0
	kern/lib v0.0.0
)

require golang.org/x/sys v0.51.0 // indirect

replace kern/lib => ../lib
