package engine

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kern/kern-mcp/internal/settings"
	"kern/kern-mcp/internal/workspace"
	"kern/lib/argfile"
	"kern/lib/boxspec"
	"kern/lib/imagestore"
)

const (
	// cellDir is a box's own folder in memory, with the cell's source and the pipes to the engine.
	cellDir      = "/cell"
	cellDirBytes = 64 << 20
	// depsDir is where the setup command installs.
	depsDir = "/deps"
	// modulesDir is the part of it that Node must find above the workspace, since import knows no search path.
	modulesDir = "lib/node_modules"

	maxTasks = 512
)

// boxCommand leaves out the image's entrypoint, since that may be anything, and keeps the variables out of the host's process list.
func (e *Engine) boxCommand(flags, command []string) *exec.Cmd {
	cmd := e.command(slices.Concat([]string{"box", "--args", "3", "--entrypoint", command[0]}, flags, []string{"--"}, command[1:])...)
	env, err := argfile.New(e.preparation.env)
	cmd.ExtraFiles, cmd.Err = []*os.File{env}, cmp.Or(cmd.Err, err)
	return cmd
}

// mountFlags take fields, so that a path may have any character.
func mountFlags(kind, source, target string, writable bool) []string {
	fields := []string{"type=" + kind, fmt.Sprint("readonly=", !writable), "target=" + target}
	if source != "" {
		fields = append(fields, "source="+source)
	}
	return []string{"--mount", boxspec.JoinFields(fields...)}
}

// commonFlags do not use the untrusted profile, whose memory cap would stand in where the settings ask for none.
func (e *Engine) commonFlags() []string {
	s, image := &e.Settings, e.preparation.image
	ref, config := imagestore.HostImage, imagestore.Config{}
	if image != nil {
		ref, config = image.ID, image.Config
	}
	flags := []string{"--image", ref, "--pull", "never", "--read-only", "--cap-drop", "ALL", "--init", "--hostname", "sandbox",
		"--label", fmt.Sprint("kern.mcp=", os.Getpid()), "-w", workspace.Mount}
	flags = append(flags, mountFlags("bind", e.Workspace.Path, workspace.Mount, true)...)
	if user := cmp.Or(s.User, config.User); user != "" {
		flags = append(flags, "--user", user, "--keep-id")
	}
	if s.MemoryMB > 0 {
		flags = append(flags, "--memory", fmt.Sprint(s.MemoryMB, "m"))
	}
	if s.CPUs > 0 {
		flags = append(flags, "--cpus", fmt.Sprint(s.CPUs))
	}
	if !e.hasProfile("vcpu") {
		flags = append(flags, "--pids-limit", fmt.Sprint(maxTasks))
	}
	for _, mount := range s.Mounts {
		flags = append(flags, mountFlags("bind", mount.Source, mount.Target, mount.Writable)...)
	}
	return append(flags, s.Profiles...)
}

func (e *Engine) envFlags() (flags []string) {
	lines := []string{"HOME=/tmp", "PYTHONUTF8=1"}
	if e.Settings.Setup != "" {
		var inherited boxspec.Process
		if image := e.preparation.image; image != nil {
			inherited.Env = image.Config.Env
		}
		path := cmp.Or(inherited.Getenv("PATH"), boxspec.DefaultPath)
		lines = append(lines, "PATH="+depsDir+"/bin:"+path, "PYTHONUSERBASE="+depsDir)
	}
	for name, value := range e.Settings.Env {
		lines = append(lines, name+"="+value)
	}
	for _, line := range lines {
		flags = append(flags, "-e", line)
	}
	return flags
}

// defaultEnv gives the variables that the settings do not.
func (e *Engine) defaultEnv(variables ...string) (flags []string) {
	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		if _, set := e.Settings.Env[name]; !set {
			flags = append(flags, "-e", variable)
		}
	}
	return flags
}

func (e *Engine) cellFlags() ([]string, error) {
	s := &e.Settings
	flags := append(e.commonFlags(), "--tmpfs", fmt.Sprint(cellDir, ":size=", cellDirBytes))
	flags = append(flags, e.defaultEnv("PYTHONDONTWRITEBYTECODE=1",
		"MPLBACKEND=agg", "MPLCONFIGDIR="+cellDir+"/matplotlib", "XDG_CACHE_HOME="+cellDir+"/cache")...)
	if s.TmpfsMB > 0 {
		flags = append(flags, "--tmpfs", fmt.Sprintf("/tmp:exec,size=%dm", s.TmpfsMB))
	}
	if image := e.preparation.image; image != nil {
		flags = append(flags, e.sealVolumes(image.Config.Volumes)...)
	}
	if limit := e.fileSizeLimit(); limit > 0 {
		flags = append(flags, "--ulimit", fmt.Sprint("fsize=", limit))
	}
	if len(s.EgressAllow) > 0 {
		flags = append(flags, "--egress-allow", strings.Join(s.EgressAllow, ","))
	}
	if s.Setup == "" {
		return flags, nil
	}
	modules, err := e.Workspace.Private.Folder("node_modules")
	if err != nil {
		return nil, err
	}
	_, err = e.Workspace.Private.Folder("deps/" + modulesDir)
	deps := e.Workspace.Private.Path("deps")
	return slices.Concat(flags, mountFlags("bind", deps, depsDir, false), mountFlags("bind", modules, depsDir+"/"+modulesDir, false),
		mountFlags("bind", modules, "/node_modules", false)), err
}

// sealVolumes makes an image's volumes read-only, or each would be a place on the host's disk with no cap.
func (e *Engine) sealVolumes(targets []string) (flags []string) {
	s := &e.Settings
	own := map[string]bool{workspace.Mount: true, cellDir: true, "/tmp": s.TmpfsMB > 0, depsDir: s.Setup != ""}
	for _, mount := range s.Mounts {
		own[mount.Target] = true
	}
	for _, target := range targets {
		if target = filepath.Join("/", target); !own[target] {
			own[target] = true
			flags = append(flags, mountFlags("volume", "", target, false)...)
		}
	}
	return flags
}

// fileSizeLimit stops one call of fallocate from taking the disk before the guard can look.
// It would bind every other place too, so there is none if a cell can write to a large one.
func (e *Engine) fileSizeLimit() uint64 {
	s := &e.Settings
	var own unix.Rlimit
	if e.Workspace.Cap == 0 || e.hasProfile("vdisk") || unix.Getrlimit(unix.RLIMIT_FSIZE, &own) != nil ||
		slices.ContainsFunc(s.Mounts, func(mount settings.Mount) bool { return mount.Writable }) {
		return 0
	}
	return min(own.Cur, uint64(max(e.Workspace.LargestFile()+e.Workspace.Cap/5*7, s.TmpfsMB<<20, cellDirBytes)))
}

func (e *Engine) hasProfile(kind string) bool {
	return slices.ContainsFunc(e.Settings.Profiles, func(token string) bool { return strings.HasPrefix(token, kind+":") })
}

// setupFlags steer pip and npm to the dependency folder. The modules have a host
// folder of their own, so that no package can make the source of a mount a link.
func (e *Engine) setupFlags() ([]string, error) {
	private := e.Workspace.Private
	tmp, err := private.Folder("tmp") // on disk, for large downloads
	flags := slices.Concat(e.commonFlags(), []string{"--net", "nat", "--timeout", setupTimeout.String()}, mountFlags("bind", tmp, "/tmp", true),
		mountFlags("bind", private.Path("deps"), depsDir, true), mountFlags("bind", private.Path("node_modules"), depsDir+"/"+modulesDir, true))
	// A safe path keeps python -m pip from running, with the network, a pip.py that some cell has left in the workspace.
	return append(flags, e.defaultEnv("PYTHONSAFEPATH=1", "PIP_USER=1", "PIP_BREAK_SYSTEM_PACKAGES=1", "PIP_NO_CACHE_DIR=1", "PIP_ROOT_USER_ACTION=ignore",
		"PIP_DISABLE_PIP_VERSION_CHECK=1", "npm_config_global=true", "npm_config_prefix="+depsDir, "npm_config_update_notifier=false")...), err
}
