module kern/lib

go 1.26.0

require (
	github.com/klauspost/compress v1.21.0
	github.com/moby/profiles/seccomp v0.3.0
	github.com/spf13/pflag v1.1.0
	github.com/ulikunitz/xz v0.5.12
	golang.org/x/sys v0.51.0
)

require github.com/opencontainers/runtime-spec v1.3.0 // indirect
