package builder

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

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
		if err := b.declareAll(&b.globals, &command, nil); err != nil {
			return b.File.At(command.Location(), err)
		}
	}
	return b.takeEpoch()
}

// lastEpoch ends the year 9999, beyond which JSON has no dates.
const lastEpoch = 253402300799

// takeEpoch takes the user's time, or else that of an ARG before the first FROM.
func (b *Builder) takeEpoch() error {
	text, given := b.Args[EpochVariable]
	if !given {
		text, _ = b.global(EpochVariable)
	}
	if text == "" {
		return nil
	}
	seconds, err := strconv.ParseInt(text, 10, 64)
	if err != nil || seconds < 0 || seconds > lastEpoch {
		return fmt.Errorf("%s=%s: give the seconds since 1970", EpochVariable, text)
	}
	b.Store.Epoch = new(time.Unix(seconds, 0).UTC())
	return nil
}

func (b *Builder) global(name string) (value string, found bool) {
	for _, global := range b.globals {
		if value, found = strings.CutPrefix(global, name+"="); found {
			return value, true
		}
	}
	return "", false
}

// declareAll takes the names of one ARG in turn, so that each default sees those before it. One that the user overrules is not expanded.
func (b *Builder) declareAll(scope *[]string, command *instructions.ArgCommand, env []string) error {
	for _, arg := range command.Args {
		if _, given := b.Args[arg.Key]; !given && arg.Value != nil {
			value, err := dockerfile.NewExpander(b.File.Escape, boxspec.MergeEnv(*scope, env)).Word(*arg.Value)
			if arg.Value = &value; err != nil {
				return err
			}
		}
		*scope = b.declare(*scope, arg)
	}
	return nil
}

// declare adds an ARG to those in scope. Its value is the user's, or its default, or that of its namesake before the first FROM.
func (b *Builder) declare(scope []string, arg instructions.KeyValuePairOptional) []string {
	b.declared.Store(arg.Key, nil)
	value, given := b.Args[arg.Key]
	if !given && arg.Value != nil {
		value, given = *arg.Value, true
	} else if !given {
		value, given = b.global(arg.Key)
	}
	if !given {
		return scope
	}
	return boxspec.MergeEnv(scope, []string{arg.Key + "=" + value})
}

// variables are those that an instruction sees. An ENV overrules an ARG, whichever came first.
func (s *stage) variables() []string { return boxspec.MergeEnv(s.args, s.image.Config.Env) }
