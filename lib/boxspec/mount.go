package boxspec

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A Mount puts a host path, a volume or else a new tmpfs at Target.
type Mount struct {
	Source    string `json:"source,omitempty"` // absolute
	Volume    string `json:"volume,omitempty"`
	Anonymous bool   `json:"anonymous,omitempty"` // the volume was made for this box, and has a random name
	NoCopy    bool   `json:"no_copy,omitempty"`   // the image does not fill the volume
	Target    string `json:"target"`
	ReadOnly  bool   `json:"read_only"`

	// For a tmpfs:
	Exec    bool     `json:"exec,omitempty"`
	SetUID  bool     `json:"suid,omitempty"`
	Options []string `json:"options,omitempty"`
}

// AnonymousVolume is a new volume at target.
func AnonymousVolume(target string) Mount {
	return Mount{Volume: NewID() + NewID(), Anonymous: true, Target: target}
}

// ParseVolume parses [SRC:]DST[:ro|rw], where SRC is a host path or the name of a volume.
func ParseVolume(text string) (Mount, error) {
	mount, err := parseVolume(text)
	if err != nil {
		return Mount{}, fmt.Errorf("-v %s: %w", text, err)
	}
	return mount, nil
}

func parseVolume(text string) (mount Mount, err error) {
	parts := strings.Split(text, ":")
	if len(parts) == 1 {
		target, err := ParseTarget(text)
		return AnonymousVolume(target), err
	}
	if len(parts) > 3 || parts[0] == "" {
		return mount, errors.New("write SRC:DST or SRC:DST:ro")
	}
	if len(parts) == 3 {
		if parts[2] != "ro" && parts[2] != "rw" {
			return mount, fmt.Errorf("option %q is not supported; use ro or rw", parts[2])
		}
		mount.ReadOnly = parts[2] == "ro"
	}
	if mount.Target, err = ParseTarget(parts[1]); err != nil {
		return mount, err
	}
	if strings.Contains(parts[0], "/") || strings.HasPrefix(parts[0], ".") {
		mount.Source, err = HostPath(parts[0])
		return mount, err
	}
	mount.Volume = parts[0]
	if err := CheckName(mount.Volume, MaxVolumeName); err != nil {
		return mount, fmt.Errorf("%w (a host path starts with / or ./)", err)
	}
	return mount, nil
}

// ParseMount parses Docker's --mount, for a bind or a volume.
func ParseMount(text string) (Mount, error) {
	mount, err := parseMount(text)
	if err != nil {
		return Mount{}, fmt.Errorf("--mount %s: %w", text, err)
	}
	return mount, nil
}

func parseMount(text string) (mount Mount, err error) {
	kind, source := "volume", ""
	err = EachField(text, func(key, value string) (err error) {
		switch key {
		case "type":
			kind = value
		case "source", "src":
			source = value
		case "target", "destination", "dst":
			mount.Target = value
		case "readonly", "ro":
			mount.ReadOnly, err = strconv.ParseBool(cmp.Or(value, "true"))
		case "volume-nocopy":
			mount.NoCopy, err = strconv.ParseBool(cmp.Or(value, "true"))
		default:
			return fmt.Errorf("%q is not supported; the fields are type, source, target, readonly and volume-nocopy", key)
		}
		if err != nil {
			return fmt.Errorf("%s is true or false", key)
		}
		return nil
	})
	if err == nil {
		mount.Target, err = ParseTarget(mount.Target)
	}
	switch {
	case err != nil:
	case kind == "bind" && source != "" && !mount.NoCopy:
		mount.Source, err = HostPath(source)
	case kind != "volume":
		err = errors.New("write type=bind with a source, or type=volume, which alone takes volume-nocopy; a tmpfs is --tmpfs")
	case source == "":
		mount.Volume, mount.Anonymous = AnonymousVolume("").Volume, true
	default:
		mount.Volume, err = source, CheckName(source, MaxVolumeName)
	}
	return mount, err
}

// HostPath returns the absolute, link-free path of a file that must exist.
func HostPath(name string) (string, error) {
	if !filepath.IsAbs(name) {
		// Joined without cleaning, since ".." after a link goes where the kernel takes it.
		dir, err := filepath.Abs(".")
		if err != nil {
			return "", err
		}
		name = dir + "/" + name
	}
	resolved, err := filepath.EvalSymlinks(name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%s does not exist; create it first", filepath.Clean(name))
	}
	return resolved, err
}

var tmpfsOptions = []string{"size", "mode", "uid", "gid", "nr_inodes"}

// ParseTmpfs parses DST[:OPTION,...].
func ParseTmpfs(text string) (Mount, error) {
	target, options, _ := strings.Cut(text, ":")
	var mount Mount
	var err error
	if mount.Target, err = ParseTarget(target); err != nil {
		return mount, fmt.Errorf("--tmpfs %s: %w", text, err)
	}
	for option := range strings.FieldsFuncSeq(options, func(r rune) bool { return r == ',' }) {
		switch key, value, _ := strings.Cut(option, "="); {
		case option == "ro" || option == "rw":
			mount.ReadOnly = option == "ro"
		case option == "exec" || option == "noexec":
			mount.Exec = option == "exec"
		case option == "suid" || option == "nosuid":
			mount.SetUID = option == "suid"
		case option == "nodev": // always so
		case slices.Contains(tmpfsOptions, key) && isTmpfsNumber(value):
			mount.Options = append(mount.Options, option)
		default:
			return mount, fmt.Errorf("--tmpfs %s: option %q is not supported; use ro, exec, suid, or a number for one of %s", text, option, strings.Join(tmpfsOptions, ", "))
		}
	}
	return mount, nil
}

func isTmpfsNumber(value string) bool {
	unit := strings.TrimLeft(value, "0123456789")
	return unit != value && len(unit) <= 1 && strings.Contains("kKmMgG%", unit)
}

// ParseTarget checks and cleans the path of a mount in the box.
func ParseTarget(target string) (string, error) {
	if !path.IsAbs(target) {
		return "", fmt.Errorf("the path in the box must be absolute, such as /%s", target)
	}
	if target = path.Clean(target); target == "/dev" {
		return "", errors.New("/dev holds the box's own devices and cannot be replaced; mount below it, or elsewhere")
	}
	return target, nil
}

// Within reports whether a clean path is dir or lies below it.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}
