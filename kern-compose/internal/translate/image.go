package translate

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"kern/kern-compose/internal/plan"
	"kern/lib/boxspec"
	"kern/lib/imagename"
	"kern/lib/imagestore"
)

// ImageOf is the name of a service's image, as Docker Compose gives it.
func ImageOf(stack string, c *types.ServiceConfig) string {
	return cmp.Or(c.Image, strings.ToLower(stack+"-"+c.Name))
}

func (s *service) image() {
	c := &s.config
	if len(s.extension("rootfs")) > 0 {
		if c.Build != nil || c.Image != "scratch" {
			s.report(plan.Fatal, extensionPrefix+"rootfs", "the service has an image too; write image: scratch, with no build")
		}
		return
	}
	if s.out.Image = ImageOf(s.Name, c); c.Provider == nil && !imagename.IsDigest(c.Image) {
		s.accepts("image", second(imagename.Parse(s.out.Image)))
	}
	s.checkPlatform("platform", c.Platform)
	policy, _, err := c.GetPullPolicy()
	switch s.out.Pull = policy; {
	case !s.accepts("pull_policy", err):
	case c.Image == imagestore.HostImage && c.Build == nil:
		s.out.Pull = plan.PullNever
	case policy == types.PullPolicyIfNotPresent:
		s.out.Pull = plan.PullMissing
	case policy == types.PullPolicyRefresh:
		s.report(plan.Harmless, "pull_policy", "the registry is asked at each up, and only what has changed is fetched")
		s.out.Pull = plan.PullAlways
	case policy == plan.PullBuild && c.Build == nil:
		s.report(plan.Fatal, "pull_policy", "the service has nothing to build; give it a build, or another policy")
	}
	if c.Build != nil {
		s.build(c.Build)
	}
}

// addBases adds the services that were not chosen, but whose images a build uses.
func (t *translator) addBases(user *plan.Service) {
	for _, name := range cmp.Or(user.Build, &plan.Build{}).After {
		if _, chosen := t.Services[name]; !chosen && !slices.ContainsFunc(t.stack.Bases, func(s *plan.Service) bool { return s.Name == name }) {
			base := t.newService(t.all[name])
			base.image()
			t.stack.Bases = append(t.stack.Bases, base.out)
			t.addBases(base.out)
		}
	}
}

func (s *service) checkPlatform(key, platform string) {
	system, rest, hasSystem := strings.Cut(strings.ToLower(platform), "/")
	arch, _, _ := strings.Cut(rest, "/")
	if !hasSystem && system != "linux" && system != "windows" {
		system, arch = "linux", system
	}
	if arch = cmp.Or(map[string]string{"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64"}[arch], arch); system != "linux" {
		s.report(plan.Fatal, key, "%s needs a runtime of Docker's daemon, and kern runs Linux programs by itself", platform)
	} else if arch != "" && arch != runtime.GOARCH {
		s.report(plan.OnHost, key, "this host runs linux/%s and not %s; drop the key, if the image has that too", runtime.GOARCH, platform)
	}
}

// exists reports a file of the host that is missing.
func (s subject) exists(key, path string) bool {
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		s.report(plan.OnHost, key, "%s does not exist; create it, or correct the path", path)
	} else if err != nil {
		s.report(plan.OnHost, key, "%v", err)
	}
	return err == nil
}

func (s *service) localContext(key, context string) bool {
	if !filepath.IsAbs(context) { // the loader has made every path absolute
		s.report(plan.Fatal, key, "%s is remote, and a build takes only a folder; clone it, and name that", context)
		return false
	}
	return s.exists(key, context)
}

func (s *service) build(c *types.BuildConfig) {
	b := &plan.Build{
		Context: c.Context, Dockerfile: c.DockerfileInline, Pullable: s.config.Image != "",
		Args: map[string]string{}, Secrets: map[string]string{},
	}
	s.out.Build = b
	flag := func(name string, values ...string) {
		for _, value := range values {
			if value != "" {
				b.Flags = append(b.Flags, "--"+name+"="+value)
			}
		}
	}
	file := c.Dockerfile
	if !filepath.IsAbs(file) {
		file = filepath.Join(c.Context, file)
	}
	if present := s.localContext("build.context", c.Context); c.DockerfileInline != "" {
		file = "-"
	} else if present {
		s.exists("build.dockerfile", file)
	}
	flag("file", file)
	flag("tag", append([]string{s.out.Image}, c.Tags...)...)
	flag("target", c.Target)
	flag("add-host", slices.Sorted(slices.Values(c.ExtraHosts.AsList(":")))...)
	if flag("network", c.Network); !slices.Contains([]string{"", "default", "none", "host"}, c.Network) {
		s.report(plan.Fatal, "build.network", "a build has default, none or host")
	}
	if c.NoCache {
		flag("no-cache", "true")
	}
	if c.Pull {
		flag("pull", "true")
	}
	if len(c.Platforms) > 1 {
		s.report(plan.Harmless, "build.platforms", "only this host's is built")
	} else if len(c.Platforms) == 1 {
		s.checkPlatform("build.platforms", c.Platforms[0])
	}
	for _, key := range sortedKeys(c.Labels) {
		flag("label", key+"="+c.Labels[key])
	}
	for name, value := range c.Args {
		if value != nil {
			b.Args[name] = *value
		}
	}
	for _, name := range sortedKeys(c.AdditionalContexts) {
		context := c.AdditionalContexts[name]
		if other, isService := strings.CutPrefix(context, types.ServicePrefix); isService {
			context, b.After = "docker-image://"+ImageOf(s.Name, new(s.all[other])), append(b.After, other)
		} else if !strings.HasPrefix(context, "docker-image://") {
			s.localContext("build.additional_contexts", context)
		}
		flag("build-context", name+"="+context)
	}
	for _, use := range c.Secrets {
		id, secret := cmp.Or(use.Target, use.Source), types.FileObjectConfig(s.Secrets[use.Source])
		if s.source("build.secrets", "secret", use.Source, secret); secret.File != "" {
			flag("secret", boxspec.JoinFields("id="+id, "src="+secret.File))
		} else {
			b.Secrets[id] = secret.Content
		}
	}
}
