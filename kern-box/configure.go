package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"kern/lib/boxroot"
	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/idmap"
	"kern/lib/imagestore"
	"kern/lib/sandbox"
	"kern/lib/state"
)

// pool is the ids that the box gets. A folder's files are the caller's, so it needs the slow id helpers only for another user.
func (o *options) pool() (idmap.Pool, error) {
	if o.rootfs != "" && (o.user == "" || o.keepID) && len(o.groups) == 0 && os.Geteuid() != 0 {
		return idmap.Own(), nil
	}
	return idmap.Available()
}

// prepare is all that a box needs to be told, for a launcher that has nothing else to do meanwhile.
func prepare(o *options) (config sandbox.Config, err error) {
	spec, err := o.spec()
	if err != nil {
		return config, err
	}
	pool, err := o.pool()
	if err != nil {
		return config, err
	}
	dir, err := state.Open()
	if err != nil {
		return config, err
	}
	return configure(o, spec, dir, pool)
}

// configure finds the box's root and completes spec from it.
func configure(o *options, spec *boxspec.Spec, dir state.Dir, pool idmap.Pool) (config sandbox.Config, err error) {
	config.Spec, config.State = spec, dir
	config.Dir = boxstore.Store{State: config.State}.Dir(spec)
	usual := pool.Map(idmap.Owner{})
	if config.Root, err = o.openRoot(spec, config.State, usual); err != nil {
		return config, err
	}

	who := cmp.Or(o.user, config.Root.Config.User)
	if who == "" && o.keepID {
		who = idmap.Caller().String()
	}
	account, err := config.Root.LookupUser(who)
	if err != nil {
		return config, err
	}
	// A user that the range lacks runs as the caller, so that the image runs at all.
	if spec.IDs = usual; o.keepID || !usual.Contains(account.Owner) {
		spec.IDs = pool.Map(account.Owner)
		if err := config.Root.Remap(config.State, spec.IDs); err != nil {
			return config, err
		}
	}
	account.User = account.Within(spec.IDs)
	for _, group := range o.groups {
		member, err := config.Root.LookupUser(":" + group)
		if err == nil && (spec.IDs.Single() || !spec.IDs.GIDs.Contains(member.GID)) {
			err = fmt.Errorf("the box has no such id; it has %s", spec.IDs)
		}
		if err != nil {
			return config, fmt.Errorf("--group-add %s: %w", group, err)
		}
		account.Groups = append(account.Groups, member.GID)
	}
	if err := o.inherit(spec, config.Root.Config); err != nil {
		return config, err
	}
	return config, o.fillProcess(spec, config.Root.Config, account)
}

func (o *options) openRoot(spec *boxspec.Spec, stateDir state.Dir, usual idmap.Map) (*boxroot.Root, error) {
	if spec.Rootfs != "" {
		return boxroot.Folder(stateDir, spec.Rootfs)
	}
	if o.image == imagestore.HostImage {
		return boxroot.Host(stateDir)
	}
	name, held, err := o.holdImage(imagestore.Open(stateDir))
	if err != nil {
		return nil, err
	}
	spec.Image, spec.ImageID = cmp.Or(name, held.ID), held.ID
	return boxroot.Image(stateDir, held, usual)
}

// fillProcess lays the options over the image's configuration, by Docker's rules.
func (o *options) fillProcess(spec *boxspec.Spec, image imagestore.Config, account boxroot.Account) error {
	entrypoint, arguments := image.Entrypoint, image.Cmd
	if o.flags.Changed("entrypoint") {
		entrypoint, arguments = []string{o.entrypoint}, nil
	}
	if len(entrypoint) == 1 && entrypoint[0] == "" {
		entrypoint = nil
	}
	if len(o.command) > 0 {
		arguments = o.command
	}
	process := &spec.Process
	if process.Args = slices.Concat(entrypoint, arguments); len(process.Args) == 0 || process.Args[0] == "" {
		return errors.New("there is no command to run; give one after --")
	}

	defaults := []string{"PATH=" + boxspec.DefaultPath, "HOSTNAME=" + spec.Hostname, "HOME=" + account.Home}
	if process.Terminal {
		defaults = append(defaults, "TERM=xterm")
	}
	if spec.Confinement.Nesting {
		defaults = append(defaults, "KERN_STATE_DIR="+sandbox.NestedStateDir)
	}
	spec.HomeFollowsUser = !slices.ContainsFunc(slices.Concat(image.Env, process.Env), func(v string) bool { return strings.HasPrefix(v, "HOME=") })
	process.Env = boxspec.MergeEnv(defaults, image.Env, process.Env)
	process.Workdir = path.Join("/", cmp.Or(o.workdir, image.WorkingDir))
	process.User = account.User
	return nil
}
