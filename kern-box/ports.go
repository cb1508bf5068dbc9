package main

import (
	"errors"

	"kern/lib/boxspec"
	"kern/lib/publish"
)

func (o *options) fillPorts(spec *boxspec.Spec) (err error) {
	if len(o.ports) > 0 && spec.HostNet {
		return errors.New("with --net host the box's ports are the host's already; drop -p")
	}
	spec.Ports, err = parseEach(o.ports, boxspec.ParsePort)
	return err
}

// choosePorts settles the free ports of a detached box before its record is written. Its supervisor binds them again.
func choosePorts(spec *boxspec.Spec) error {
	publisher, err := publish.Bind(spec.Ports)
	publisher.Close()
	return err
}
