module kern/kern-init

go 1.26.0

require (
	github.com/coreos/go-systemd/v22 v22.7.0
	github.com/godbus/dbus/v5 v5.2.4
	golang.org/x/sys v0.51.0
	kern/lib v0.0.0
)

require github.com/spf13/pflag v1.1.0 // indirect

replace kern/lib => ../lib
