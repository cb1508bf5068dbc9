package builder

import (
	"maps"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"kern/kern-build/internal/dockerfile"
	"kern/lib/boxspec"
)

// EpochVariable holds the time that a reproducible build gives its files.
const EpochVariable = "SOURCE_DATE_EPOCH"

// isProxy reports whether a build argument reaches every RUN with no ARG, and neither the cache nor the history.
func isProxy(name string) bool {
	proxies := []string{"http_proxy", "https_proxy", "ftp_proxy", "no_proxy", "all_proxy"}
	return slices.ContainsFunc(proxies, func(proxy string) bool { return name == proxy || name == strings.ToUpper(proxy) })
}

func (b *Builder) proxies() (variables []string) {
	for _, name := range slices.Sorted(maps.Keys(b.Args)) {
		if isProxy(name) {
			variables = append(variables, name+"="+b.Args[name])
		}
	}
	return variables
}

func hostPlatform() v1.Platform { return platforms.Normalize(platforms.DefaultSpec()) }

func (b *Builder) defineGlobals(targetStage string) error {
	host, target := hostPlatform(), hostPlatform()
	if b.Platform != nil {
		target = *b.Platform
	}
	predefined := []instructions.KeyValuePairOptional{{Key: "TARGETSTAGE", Value: &targetStage}}
	for prefix, p := range map[string]v1.Platform{"BUILD": host, "TARGET": target} {
		for name, value := range map[string]string{
			"PLATFORM": platforms.Format(p), "OS": p.OS, "OSVERSION": p.OSVersion, "ARCH": p.Architecture, "VARIANT": p.Variant,
		} {
			predefined = append(predefined, instructions.KeyValuePairOptional{Key: prefix + name, Value: &value})
		}
	}
	for _, arg := range predefined {
		b.globals = b.declare(b.globals, arg)
	}
	for _, command := range b.File.Args {
		for _, arg := range command.Args {
			single := &instructions.ArgCommand{Args: []instructions.KeyValuePairOptional{arg}}
			if err := dockerfile.NewExpander(b.File.Escape, b.globals).Command(single); err != nil {
				return b.File.At(command.Location(), err)
			}
			b.globals = b.declare(b.globals, single.Args[0])
		}
	}
	return nil
}

// declare adds an ARG to those in scope. Its value is the user's, or its default, or that of its namesake before the first FROM.
func (b *Builder) declare(scope []string, arg instructions.KeyValuePairOptional) []string {
	b.declared.Store(arg.Key, nil)
	if value, given := b.Args[arg.Key]; given {
		arg.Value = &value
	}
	if arg.Value != nil {
		return boxspec.MergeEnv(scope, []string{arg.Key + "=" + *arg.Value})
	}
	if i := slices.IndexFunc(b.globals, func(global string) bool { return strings.HasPrefix(global, arg.Key+"=") }); i >= 0 {
		return boxspec.MergeEnv(scope, b.globals[i:i+1])
	}
	return scope
}

// variables are those that an instruction sees. An ENV overrules an ARG, whichever came first.
func (s *stage) variables() []string { return boxspec.MergeEnv(s.args, s.image.Config.Env) }
