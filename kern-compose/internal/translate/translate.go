// Package translate turns a loaded stack into the flags of kern box, and names each key that it cannot.
package translate

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/compose-spec/compose-go/v2/types"

	"kern/kern-compose/internal/load"
	"kern/kern-compose/internal/plan"
	"kern/lib/boxnet"
	"kern/lib/boxspec"
	"kern/lib/state"
)

// maxReplicas is far above what one host is given.
const maxReplicas = 1000

type translator struct {
	*load.Model
	stack *plan.Stack
	state state.Dir
	all   types.Services

	networks []boxnet.Network // the stack's, each with a subnet such as it may get

	claims map[string]string // the service that has each fixed address
	ports  map[hostPort][]portClaim
	crowds map[string]int // the boxes on each network
}

// A subject is a service, network, volume, secret or config that may have problems.
type subject struct {
	*translator
	kind, name string
}

func (s subject) report(level plan.Level, key, format string, args ...any) {
	s.stack.Problems = append(s.stack.Problems, plan.Problem{Kind: s.kind, Name: s.name, Key: key, Text: fmt.Sprintf(format, args...), Level: level})
}

// accepts reports err, if there is one, as what no host could run.
func (s subject) accepts(key string, err error) bool {
	if err != nil {
		s.report(plan.Fatal, key, "%v", err)
	}
	return err == nil
}

// A service is one that is being translated.
type service struct {
	subject
	config types.ServiceConfig
	out    *plan.Service
	inputs hash.Hash // what shapes its boxes from outside the files

	clashed map[string]bool // the services that have one of its ports
}

func (s *service) flag(name string, value any) {
	s.out.Flags = append(s.out.Flags, fmt.Sprint("--", name, "=", value))
}

func (s *service) supervised(name string, value any) {
	s.out.Supervised = append(s.out.Supervised, fmt.Sprint("--", name, "=", value))
}

// each gives a flag for each text that the parser of kern box takes.
func each[T any](s *service, key, flag string, texts []string, parse func(string) (T, error)) {
	for _, text := range texts {
		if _, err := parse(text); s.accepts(key, err) {
			s.flag(flag, text)
		}
	}
}

func sortedKeys[V any, M ~map[string]V](m M) []string { return slices.Sorted(maps.Keys(m)) }

// Translate returns the plan of the model's chosen services. What is wrong with them is in its Problems.
func Translate(model *load.Model, dir state.Dir) *plan.Stack {
	t := &translator{
		Model: model, state: dir, all: model.AllServices(),
		stack:  &plan.Stack{Problems: model.Problems, ShellVariables: model.ShellVariables, Contents: map[string]string{}},
		claims: map[string]string{}, ports: map[hostPort][]portClaim{}, crowds: map[string]int{},
	}
	t.stack.Declared = sortedKeys(t.all)
	for _, name := range t.stack.Declared {
		t.stack.Profiles = append(t.stack.Profiles, t.all[name].Profiles...)
	}
	slices.Sort(t.stack.Profiles)
	t.stack.Profiles = slices.Compact(t.stack.Profiles)
	for _, name := range sortedKeys(t.Jobs) {
		subject{t, "job", name}.report(plan.Fatal, "triggers", "nothing stays alive to start jobs; make it a service with a profile, for 'kern compose run'")
	}
	t.planNetworks()
	t.planVolumes()
	for _, name := range t.ServiceNames() {
		service := t.translate(t.Services[name])
		t.stack.Services = append(t.stack.Services, service)
		t.addBases(service)
	}
	t.checkCrowds()
	return t.stack
}

func (t *translator) newService(config types.ServiceConfig) *service {
	return &service{subject{t, "service", config.Name}, config, &plan.Service{Name: config.Name}, sha256.New(), map[string]bool{}}
}

func (t *translator) translate(config types.ServiceConfig) *plan.Service {
	s := t.newService(config)
	s.screen(serviceKeys)
	for _, part := range []func(){
		s.nameBoxes, s.image, s.needs, s.process, s.environment, s.lifecycle, s.health, s.logging,
		s.security, s.limits, s.extensions, s.mounts, s.owner, s.devices, s.files, s.network,
	} {
		part()
	}
	out := s.out
	for _, text := range slices.Concat(out.Flags, out.Supervised, out.Entrypoint, out.Command) {
		if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
			name, value, _ := strings.Cut(strings.TrimPrefix(text, "--env="), "=")
			s.report(plan.Fatal, strings.ToValidUTF8(name, "?"), "its %d bytes must be UTF-8 text with no NUL", len(value))
		}
	}
	_ = json.NewEncoder(s.inputs).Encode([]any{out.Template, out.Image, config.ContainerName}) // of plain values
	out.Hash = hex.EncodeToString(s.inputs.Sum(nil))
	return out
}

func (t *translator) boxName(service string, number int) string {
	return cmp.Or(t.all[service].ContainerName, plan.BoxName(t.Name, service, number))
}

func (s *service) nameBoxes() {
	count, name := s.config.GetScale(), s.config.ContainerName
	if count > maxReplicas {
		s.report(plan.Fatal, "deploy.replicas", "the most is %d", maxReplicas)
		return
	} else if name != "" && s.accepts("container_name", boxspec.CheckName(name, boxspec.MaxBoxName)) && count > 1 {
		s.report(plan.Fatal, "container_name", "only one box can have it, and the service has %d; drop it", count)
	}
	for number := range count {
		s.out.Boxes = append(s.out.Boxes, s.boxName(s.name, number+1))
	}
	s.out.Silent = s.config.Attach != nil && !*s.config.Attach
}

func (s *service) needs() {
	for _, name := range sortedKeys(s.config.DependsOn) {
		need, needed := s.config.DependsOn[name], s.all[name]
		restart := need.Restart || s.config.NetworkMode == types.ServicePrefix+name // whose network ends with each of its runs
		s.out.Needs = append(s.out.Needs, plan.Need{Service: name, Condition: need.Condition, Restart: restart, Optional: !need.Required})
		if policy := RestartPolicy(&needed); need.Condition == plan.Completed && (policy == boxspec.RestartAlways || policy == boxspec.RestartUnlessStopped) {
			s.report(plan.Fatal, "depends_on", "%s has restart: %s, so it never completes; give it on-failure or no", name, policy)
		}
		if need.Condition == plan.Healthy && need.Required && ProbeOf(needed.HealthCheck) == plan.NoProbe {
			s.report(plan.Fatal, "depends_on", "the health check of %s is turned off, so it is never healthy; use the condition %s", name, plan.Started)
		}
	}
}
