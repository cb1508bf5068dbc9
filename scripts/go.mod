module kern/scripts

go 1.26.0

require (
	github.com/BurntSushi/toml v1.5.0
	golang.org/x/sys v0.51.0
	kern/lib v0.0.0
)

require (
	github.com/klauspost/compress v1.21.0 // indirect
	github.com/ulikunitz/xz v0.5.12 // indirect
)

replace kern/lib => ../lib
