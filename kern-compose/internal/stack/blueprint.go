package stack

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"kern/kern-compose/internal/plan"
	"kern/lib/boxspec"
	"kern/lib/cli"
	"kern/lib/imagestore"
)

// A blueprint is one box of a service, with all that depends on this host settled.
type blueprint struct {
	*plan.Service
	box    string
	number int // 0 for a one-off

	image    imagestore.Image
	mounts   []boxspec.Mount
	ports    []boxspec.Port
	replaces bool // a box that is out of date
}

// hash changes when the box has to be made anew.
func (b *blueprint) hash() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, b.Hash, b.image.ID, mountFlags(b.mounts))))
}

// inspect reads a service's image, and drops from the service what that leaves without effect.
func (s *Stack) inspect(service *plan.Service) (image imagestore.Image, err error) {
	if service.Image != "" && service.Image != imagestore.HostImage {
		held, err := imagestore.Open(s.Store.State).Use(service.Image)
		if err != nil {
			return image, fmt.Errorf("service %s: %w", service.Name, err)
		}
		defer held.File.Close()
		image = held.Image
	}
	if check := image.Config.Healthcheck; service.Probe == plan.ImageProbe && (check == nil || len(check.Test) == 0 || check.Test[0] == "NONE") {
		tunes := func(flag string) bool { return strings.HasPrefix(flag, "--health-") }
		if service.Probe = plan.NoProbe; slices.ContainsFunc(service.Supervised, tunes) {
			cli.Notice("service %s: healthcheck: it has no test, and nor has the image, so nothing is probed", service.Name)
			service.Supervised = slices.DeleteFunc(service.Supervised, tunes)
		}
	}
	return image, nil
}

// boxArgs are the arguments of kern box. The flags overrule the service's own.
func (s *Stack) boxArgs(b *blueprint, flags []string) []string {
	args := slices.Concat([]string{"--name=" + b.box}, b.Flags, flags, s.labelFlags(b), mountFlags(b.mounts))
	if b.Image != "" {
		args = append(args, "--image="+b.Image, "--pull=never")
	}
	for _, port := range b.ports {
		args = append(args, portFlag(port))
	}
	for _, attachment := range b.Attachments {
		text := strings.Trim(attachment.Pod+"/"+attachment.Network+":"+attachment.Address, "/:")
		args = append(args, "--pod-network="+strings.Join(append([]string{text}, attachment.Aliases...), ",alias="))
	}
	command := b.Command
	switch {
	case len(b.Entrypoint) > 0:
		args, command = append(args, "--entrypoint="+b.Entrypoint[0]), slices.Concat(b.Entrypoint[1:], command)
	case b.Entrypoint != nil: // an empty one drops only the image's entrypoint
		if args = append(args, "--entrypoint="); len(command) == 0 {
			command = b.image.Config.Cmd
		}
	}
	return slices.Concat(args, []string{"--"}, command)
}

func mountFlags(mounts []boxspec.Mount) (flags []string) {
	for _, mount := range mounts {
		fields := []string{"type=volume", "source=" + mount.Volume, "target=" + mount.Target}
		if mount.Source != "" {
			fields[0], fields[1] = "type=bind", "source="+mount.Source
		}
		if mount.ReadOnly {
			fields = append(fields, "readonly")
		}
		if mount.NoCopy {
			fields = append(fields, "volume-nocopy")
		}
		flags = append(flags, "--mount="+boxspec.JoinFields(fields...))
	}
	return flags
}
