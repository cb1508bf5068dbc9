package main

import (
	"cmp"
	"errors"
	"fmt"
	"path"

	"kern/lib/boxspec"
)

// spec checks the options and fills in what does not depend on the image.
func (o *options) spec() (*boxspec.Spec, error) {
	id := boxspec.NewID()
	spec := &boxspec.Spec{
		ID:       id,
		Name:     cmp.Or(o.name, id),
		Hostname: cmp.Or(o.hostname, o.name, id),
		Image:    o.image,
		ReadOnly: o.readOnly,
		HostNet:  o.network.mode == "host",
		Process:  boxspec.Process{Terminal: o.terminal},
	}
	for _, fill := range []func(*boxspec.Spec) error{
		o.checkWords, o.fillRoot, o.fillConfinement, o.fillLimits, o.fillMounts, o.fillSettings, o.fillNetwork, o.fillEnv, o.fillService, o.fillLifecycle,
	} {
		if err := fill(spec); err != nil {
			return nil, err
		}
	}
	return spec, nil
}

func (o *options) checkWords(spec *boxspec.Spec) error {
	if err := boxspec.CheckName(spec.Name, boxspec.MaxBoxName); err != nil {
		return fmt.Errorf("%w (an image goes after --image, a command after --)", err)
	}
	if err := boxspec.CheckName(spec.Hostname, boxspec.MaxBoxName); err != nil {
		return fmt.Errorf("--hostname: %w", err)
	}
	if o.workdir != "" && !path.IsAbs(o.workdir) {
		return fmt.Errorf("-w %s: the path must be absolute", o.workdir)
	}
	return nil
}

func (o *options) fillRoot(spec *boxspec.Spec) (err error) {
	switch {
	case o.image != "" && o.rootfs != "":
		return errors.New("--image and --rootfs both name a root; give one")
	case o.pull != "missing" && o.pull != "always" && o.pull != "never":
		return fmt.Errorf("--pull %s: use missing, always or never", o.pull)
	case o.pull == "always" && !o.namesStoredImage():
		return errors.New("--pull always needs an --image from a registry")
	case o.rootfs != "":
		if spec.Rootfs, err = boxspec.HostPath(o.rootfs); err != nil {
			return fmt.Errorf("--rootfs: %w", err)
		}
	}
	return nil
}

func (o *options) fillMounts(spec *boxspec.Spec) error {
	volumes, err := parseEach(o.volumes, boxspec.ParseVolume)
	if err != nil {
		return err
	}
	tmpfs, err := parseEach(o.tmpfs, boxspec.ParseTmpfs)
	if err != nil {
		return err
	}
	spec.Mounts = append(volumes, tmpfs...)
	targets := map[string]bool{boxspec.SecretsDir: len(o.secrets) > 0}
	for _, disk := range spec.Disks {
		targets[disk.Target()] = true
	}
	for _, device := range spec.Devices {
		targets[device.Path] = true
	}
	for _, mount := range spec.Mounts {
		if targets[mount.Target] {
			return fmt.Errorf("two mounts are on %s; one would hide the other", mount.Target)
		}
		targets[mount.Target] = true
	}
	return nil
}

func (o *options) fillSettings(spec *boxspec.Spec) (err error) {
	if spec.Confinement.Ulimits, err = parseEach(o.ulimits, boxspec.ParseUlimit); err != nil {
		return err
	}
	spec.Sysctls, err = parseEach(o.sysctls, func(text string) (boxspec.Sysctl, error) { return boxspec.ParseSysctl(text, spec.HostNet) })
	return err
}

// fillEnv leaves only the user's variables; the image's go below them later.
func (o *options) fillEnv(spec *boxspec.Spec) (err error) {
	spec.Process.Env, err = boxspec.UserEnv(o.envFiles, o.env)
	return err
}

func parseEach[T any](texts []string, parse func(string) (T, error)) (values []T, err error) {
	for _, text := range texts {
		value, err := parse(text)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}
