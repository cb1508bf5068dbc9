module kern/kern-init

go 1.26.0

require (
	github.com/coreos/go-systemd/v22 v22.7.0
	github.com/godbus/dbus/v5 v5.2.4
	golang.org/x/net v0.55.0
	golang.org/x/sys v0.51.0
	gvisor.dev/gvisor v0.0.0-20240916094835-a174eb65023f
	kern/lib v0.0.0
)

require (
	github.com/google/btree v1.1.2 // indirect
	github.com/spf13/pflag v1.1.0 // indirect
	golang.org/x/time v0.15.0 // indirect
)

replace kern/lib => ../lib
