package main

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	"kern/lib/boxspec"
	"kern/lib/device"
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
		o.checkWords, o.fillRoot, o.fillConfinement, o.fillLimits, o.fillDevices, o.fillSecrets, o.fillMounts,
		o.fillSettings, o.fillNetwork, o.fillEnv, o.fillService, o.fillLifecycle,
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

func (o *options) fillDevices(spec *boxspec.Spec) error {
	granted, err := parseEach(o.devices, device.Parse)
	for i := 0; err == nil && i < len(granted); i++ {
		var nodes []boxspec.Device
		nodes, err = device.Expand(granted[i])
		spec.Devices = append(spec.Devices, nodes...)
	}
	if err == nil && len(o.groups) > 0 && len(spec.Devices) > 0 {
		return errors.New("a box with a device keeps your own groups, which are what opens it; drop --group-add")
	}
	return err
}

func (o *options) fillSecrets(spec *boxspec.Spec) error {
	secrets, err := parseEach(o.secrets, func(text string) (boxspec.Secret, error) { return boxspec.ParseSecret(text, o.detach) })
	for i, secret := range secrets {
		if slices.ContainsFunc(secrets[:i], func(s boxspec.Secret) bool { return s.Name == secret.Name }) {
			return fmt.Errorf("two secrets are called %s; name one with FILE:NAME", secret.Name)
		}
	}
	// The folder of the others is frozen before anything could be mounted in it.
	isNested := func(s boxspec.Secret) bool { return boxspec.Within(s.Name, boxspec.SecretsDir) }
	for _, secret := range secrets {
		if path.IsAbs(secret.Name) || slices.ContainsFunc(secrets, isNested) {
			secret.Name = secret.Target()
			spec.SecretFiles = append(spec.SecretFiles, secret)
		} else {
			spec.Secrets = append(spec.Secrets, secret)
		}
	}
	return err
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
	mounts, err := parseEach(o.mounts, boxspec.ParseMount)
	if err != nil {
		return err
	}
	if o.shmSize != "" {
		if spec.ShmSize, err = boxspec.ParseSize(o.shmSize); err != nil {
			return fmt.Errorf("--shm-size %s: %w", o.shmSize, err)
		}
	}
	spec.Mounts = slices.Concat(volumes, mounts, tmpfs)
	targets := map[string]bool{boxspec.SecretsDir: len(spec.Secrets) > 0}
	for _, secret := range spec.SecretFiles {
		targets[secret.Name] = true
	}
	for _, disk := range spec.Disks {
		targets[disk.Target()] = true
	}
	for _, device := range spec.Devices {
		targets[device.Target()] = true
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
