module kern/kern-mcp

go 1.26.0

require (
	github.com/sourcegraph/jsonrpc2 v0.2.5
	golang.org/x/sys v0.51.0
	golang.org/x/term v0.49.0
	kern/lib v0.0.0
)

require github.com/spf13/pflag v1.1.0 // indirect

replace kern/lib => ../lib
