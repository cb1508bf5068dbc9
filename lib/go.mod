module kern/lib

go 1.26.0

require (
	github.com/moby/profiles/seccomp v0.3.0
	github.com/spf13/pflag v1.1.0
	golang.org/x/sys v0.51.0
)

require github.com/opencontainers/runtime-spec v1.2.1 // indirect
