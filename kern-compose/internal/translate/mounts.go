package translate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"golang.org/x/sys/unix"

	"kern/kern-compose/internal/plan"
	"kern/lib/boxspec"
	"kern/lib/device"
)

// BoundFolder is the host's folder that a volume stands for, by the options of Docker's local driver, if any.
func BoundFolder(volume types.VolumeConfig) string {
	if slices.Contains(strings.Split(volume.DriverOpts["o"], ","), "bind") {
		return volume.DriverOpts["device"]
	}
	return ""
}

func (t *translator) planVolumes() {
	used := map[string]bool{}
	for _, service := range t.Services {
		for _, mount := range service.Volumes {
			used[mount.Source] = used[mount.Source] || mount.Type == types.VolumeTypeVolume
		}
	}
	for _, key := range t.VolumeNames() {
		config, s := t.Volumes[key], subject{t, "volume", key}
		if BoundFolder(config) == "" {
			t.stack.Volumes = append(t.stack.Volumes, plan.Volume{Key: key, Name: config.Name, External: bool(config.External), Used: used[key], Labels: config.Labels})
		}
		if !used[key] {
			continue
		}
		s.screen(volumeKeys)
		s.accepts("name", boxspec.CheckName(config.Name, boxspec.MaxVolumeName))
		if options := config.DriverOpts["o"]; len(config.DriverOpts) > 0 && (BoundFolder(config) == "" || options != "bind") {
			s.report(plan.Fatal, "driver_opts", "only o: bind with a folder as device is possible without root; mount the storage on the host, and bind that")
		}
	}
}

func (s *service) mounts() {
	c := &s.config
	if c.ShmSize != 0 {
		s.flag("shm-size", int64(c.ShmSize))
	}
	for _, text := range c.Tmpfs {
		s.tmpfs("tmpfs", text)
	}
	for _, config := range c.Volumes {
		target, err := boxspec.ParseTarget(config.Target)
		if strings.Index(config.Source, ":") == 1 && config.Source[0] != '/' {
			err = fmt.Errorf("%s reads as a path on a drive of Windows; give the volume a name of two letters or more", config.Source)
		} else if err == nil && (target == "/" || boxspec.Within(target, "/proc")) {
			err = fmt.Errorf("nothing may be mounted on %s; choose another path in the box", target)
		}
		if s.accepts("volumes", err) {
			s.mount(config, boxspec.Mount{Target: target, ReadOnly: config.ReadOnly})
		}
	}
	for _, text := range c.VolumesFrom {
		text, isBox := strings.CutPrefix(text, types.ContainerPrefix)
		name, mode, _ := strings.Cut(text, ":")
		if !isBox {
			name = s.boxName(name, 1)
		}
		s.out.VolumesFrom = append(s.out.VolumesFrom, plan.VolumesFrom{Box: name, ReadOnly: mode == "ro"})
	}
}

func (s *service) mount(config types.ServiceVolumeConfig, mount boxspec.Mount) {
	switch volume := s.Volumes[config.Source]; {
	case config.Type == types.VolumeTypeBind:
		s.bind(mount, config.Source, config.Bind != nil && bool(config.Bind.CreateHostPath))
	case config.Type == types.VolumeTypeTmpfs:
		options := []string{map[bool]string{false: "rw", true: "ro"}[config.ReadOnly]}
		tmpfs := cmp.Or(config.Tmpfs, &types.ServiceVolumeTmpfs{})
		if tmpfs.Size != 0 {
			options = append(options, fmt.Sprint("size=", int64(tmpfs.Size)))
		}
		if tmpfs.Mode != 0 {
			options = append(options, fmt.Sprintf("mode=%o", tmpfs.Mode))
		}
		s.tmpfs("volumes", mount.Target+":"+strings.Join(options, ","))
	case config.Type != types.VolumeTypeVolume:
		s.report(plan.Fatal, "volumes.type", "%s is not supported; use volume, bind or tmpfs", config.Type)
	case BoundFolder(volume) != "":
		s.bind(mount, BoundFolder(volume), false)
	default:
		mount.Volume, mount.Anonymous, mount.NoCopy = volume.Name, config.Source == "", config.Volume != nil && config.Volume.NoCopy
		s.out.Mounts = append(s.out.Mounts, mount)
	}
}

func (s *service) tmpfs(key, text string) {
	if mount, err := boxspec.ParseTmpfs(text); s.accepts(key, err) {
		s.flag("tmpfs", text)
		s.out.Tmpfs = append(s.out.Tmpfs, mount.Target)
	}
}

var daemonSockets = []string{"docker.sock", "docker.sock.raw", "containerd.sock", "podman.sock"}

func (s *service) bind(mount boxspec.Mount, source string, create bool) {
	if slices.Contains(daemonSockets, filepath.Base(source)) || boxspec.Within(source, "/var/lib/docker") {
		s.report(plan.Fatal, "volumes", "%s belongs to Docker's daemon, and kern has none; a service that works through it cannot run here", source)
		return
	}
	mount.Source = source
	s.out.Mounts = append(s.out.Mounts, mount)
	if create {
		s.out.Folders = append(s.out.Folders, source)
	}
	if _, err := os.Stat(source); !create || !errors.Is(err, fs.ErrNotExist) {
		s.exists("volumes", source)
		return
	}
	parent := filepath.Dir(source)
	for unix.Access(parent, unix.F_OK) == unix.ENOENT {
		parent = filepath.Dir(parent)
	}
	// Docker makes a folder even then, and the service fails later, far from the cause.
	if name := strings.TrimPrefix(filepath.Base(source), "."); strings.Contains(name, ".") && !strings.HasSuffix(name, ".d") {
		s.report(plan.OnHost, "volumes", "%s does not exist; create the file or, if it is to be a folder, run mkdir", source)
	} else if unix.Access(parent, unix.W_OK) != nil {
		s.report(plan.OnHost, "volumes", "%s does not exist, and you cannot write to %s; have it created for you, or choose another folder", source, parent)
	}
}

// owner lets a service that runs with the caller's uid write to the caller's files, which is what that is for in Docker.
// A volume that is shared with other services must keep one meaning for its ids, so with one the choice is the user's.
func (s *service) owner() {
	uid, _, _ := strings.Cut(s.config.User, ":")
	writes := slices.ContainsFunc(s.out.Mounts, func(m boxspec.Mount) bool { return m.Source != "" && !m.ReadOnly })
	switch shares := len(s.out.VolumesFrom) > 0 || slices.ContainsFunc(s.out.Mounts, func(m boxspec.Mount) bool { return m.Volume != "" }); {
	case !writes, uid == "0", uid != strconv.Itoa(os.Geteuid()), s.config.UserNSMode != "", len(s.extension("keep-id")) > 0:
	case shares:
		s.report(plan.Harmless, "user", "your files are root's in the box, so %s cannot write to them; add userns_mode: keep-id if it must", uid)
	default:
		s.flag("keep-id", true)
	}
}

func (s *service) devices() {
	for _, config := range s.config.Devices {
		text := config.Source + ":" + cmp.Or(config.Target, config.Source) + ":" + cmp.Or(config.Permissions, "rw")
		granted, err := device.Parse(text)
		if !s.accepts("devices", err) {
			continue
		}
		if _, err := device.Expand(granted); errors.Is(err, device.ErrRefused) {
			s.accepts("devices", err)
		} else if err != nil {
			s.report(plan.OnHost, "devices", "%v", err)
		}
		s.flag("device", text)
	}
	for _, group := range s.config.GroupAdd {
		if len(s.config.Devices) > 0 {
			s.report(plan.Harmless, "group_add", "a box with a device has your own groups, which are what opens it")
		} else {
			s.flag("group-add", group)
		}
	}
}
