// Package kube writes a stack as Kubernetes manifests, and names each key that they do not carry.
package kube

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v4"

	"kern/kern-compose/internal/plan"
	"kern/kern-compose/internal/translate"
)

type object = map[string]any

// The labels by which objects find each other.
const (
	stackLabel   = "app.kubernetes.io/part-of"
	serviceLabel = "app.kubernetes.io/name"
	networkLabel = "kern.network/"
)

// carried are the keys that a cluster honours, though a box may not.
var carried = []string{"user", "group_add", "dns", "dns_search", "extra_hosts", "mem_reservation", "deploy.resources.reservations.cpus", "deploy.resources.reservations.memory"}

type writer struct {
	*types.Project
	objects  []object
	owners   map[string]string // of each kind and name
	problems []plan.Problem
}

// Manifests returns the objects of the project's services as one YAML stream.
// Of the problems that the stack has on this host, it keeps those that it would have in a cluster too.
func Manifests(project *types.Project, local []plan.Problem) (string, []plan.Problem, error) {
	w := &writer{Project: project, owners: map[string]string{}}
	for _, problem := range local {
		if problem.Key == "env_file" { // whose variables would be missing
			problem.Level = plan.Fatal
			w.problems = append(w.problems, problem)
		} else if problem.Level == plan.Harmless && !slices.Contains(carried, problem.Key) {
			problem.Text = "it is not carried over"
			w.problems = append(w.problems, problem)
		}
	}
	pods := map[string][]*service{}
	for _, name := range project.ServiceNames() {
		_, owner := translate.ModeOf(project.Services, name)
		if _, chosen := project.Services[owner]; !chosen {
			owner = name
		}
		pods[owner] = append(pods[owner], &service{w, project.Services[name]})
	}
	for _, owner := range sortedKeys(pods) {
		(&service{w, project.Services[owner]}).workload(pods[owner])
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	for _, o := range w.objects {
		if err := encoder.Encode(prune(o)); err != nil {
			return "", nil, err
		}
	}
	if len(w.objects) == 0 {
		return "", w.problems, nil
	}
	err := encoder.Close()
	return text.String(), w.problems, err
}

func sortedKeys[V any, M ~map[string]V](m M) []string { return slices.Sorted(maps.Keys(m)) }

// prune drops the keys whose values say nothing. A zero that matters is given as a pointer.
func prune(o object) object {
	for key, value := range o {
		empty := false
		switch value := value.(type) {
		case object:
			empty = len(prune(value)) == 0
		case []object:
			for _, item := range value {
				prune(item)
			}
			empty = len(value) == 0
		case []string:
			empty = len(value) == 0
		case map[string]string:
			empty = len(value) == 0
		default:
			empty = value == nil || value == "" || value == false || value == 0
		}
		if empty {
			delete(o, key)
		}
	}
	return o
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// maxName leaves room for a suffix within the 63 characters of a DNS label.
const maxName = 52

// dnsName is the nearest name that Kubernetes takes.
func dnsName(text string) string {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(text), "-"), "-")
	if name == "" || name[0] <= '9' {
		name = "x" + name
	}
	return strings.TrimRight(name[:min(len(name), maxName)], "-")
}

// A service is one that is being written.
type service struct {
	*writer
	config types.ServiceConfig
}

func (s *service) report(level plan.Level, key, format string, args ...any) {
	s.problems = append(s.problems, plan.Problem{Kind: "service", Name: s.config.Name, Key: key, Text: fmt.Sprintf(format, args...), Level: level})
}

// add adds an object, unless its owner has done so before.
func (s *service) add(owner, version, kind, name string, body object) {
	key := kind + " " + name
	if other, taken := s.owners[key]; taken && other != owner {
		s.report(plan.Fatal, "name", "%s and %s would both be the %s; rename one", other, owner, key)
	} else if !taken {
		s.owners[key], body["apiVersion"], body["kind"] = owner, version, kind
		body["metadata"] = object{"name": name, "labels": object{stackLabel: dnsName(s.Name)}}
		s.objects = append(s.objects, body)
	}
}

func (s *service) selector() object {
	return object{stackLabel: dnsName(s.Name), serviceLabel: dnsName(s.config.Name)}
}

// workload adds a service with those that share its network, as the containers of one pod.
func (s *service) workload(members []*service) {
	c, name := &s.config, dnsName(s.config.Name)
	pod := object{"enableServiceLinks": new(false), "automountServiceAccountToken": new(false)}
	var containers []object
	volumes := map[string]object{}
	for _, member := range members {
		member.screen()
		containers = append(containers, member.container(volumes))
		if member.config.GetScale() != c.GetScale() || member.isJob() != s.isJob() {
			member.report(plan.Fatal, "network_mode", "it shares a pod with %s, so the two must have the same replicas and both end or both stay", c.Name)
		}
	}
	var mounted []object
	for _, name := range sortedKeys(volumes) {
		mounted = append(mounted, volumes[name])
	}
	pod["containers"], pod["volumes"] = containers, mounted
	s.podSettings(pod, members)
	labels := s.selector()
	s.network(pod, labels)
	template := object{"metadata": object{"labels": labels, "annotations": map[string]string(c.Labels)}, "spec": pod}
	for key := range c.Labels {
		if !annotationKey().MatchString(key) {
			s.report(plan.Fatal, "labels", "%q cannot be the key of an annotation; rename it", key)
		}
	}
	policy, limit, _ := strings.Cut(translate.RestartPolicy(c), ":")
	if !s.isJob() {
		spec := object{"replicas": new(c.GetScale()), "selector": object{"matchLabels": s.selector()}, "template": template}
		if slices.ContainsFunc(mounted, func(volume object) bool { return volume["persistentVolumeClaim"] != nil }) {
			spec["strategy"] = object{"type": "Recreate"} // two servers must not have the same files, even for a moment
		}
		s.add("service "+c.Name, "apps/v1", "Deployment", name, object{"spec": spec})
		return
	}
	spec, retries := object{"template": template, "completions": new(c.GetScale()), "parallelism": new(c.GetScale())}, 0
	if pod["restartPolicy"] = "Never"; policy == types.RestartPolicyOnFailure {
		pod["restartPolicy"] = "OnFailure"
		fmt.Sscan(cmp.Or(limit, "2147483647"), &retries)
	}
	spec["backoffLimit"] = &retries
	s.add("service "+c.Name, "batch/v1", "Job", name, object{"spec": spec})
}

var annotationKey = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$`)
})

// isJob reports whether a service is meant to end: another waits for that, or it says that it is not to restart.
func (s *service) isJob() bool {
	for _, other := range s.Services {
		if other.DependsOn[s.config.Name].Condition == plan.Completed {
			return true
		}
	}
	return s.config.Restart == types.RestartPolicyNo
}

// screen names the keys that the manifests do not carry.
func (s *service) screen() {
	c := &s.config
	for _, gap := range []struct {
		given bool
		level plan.Level
		key   string
		text  string
	}{
		{c.Build != nil, plan.Harmless, "build", "a cluster builds nothing; push " + translate.ImageOf(s.Name, c) + " to a registry that it can reach"},
		{len(c.DependsOn) > 0 && !strings.HasPrefix(c.NetworkMode, types.ServicePrefix), plan.Harmless, "depends_on", "pods start side by side, so it must try again until the others answer"},
		{c.Init != nil && *c.Init, plan.Harmless, "init", "a container has no init of its own"},
		{len(c.Ulimits) > 0, plan.Harmless, "ulimits", "they are the node's"},
		{c.StopSignal != "", plan.Harmless, "stop_signal", "it is the image's STOPSIGNAL"},
		{c.Logging != nil, plan.Harmless, "logging", "it is the node's"},
		{c.UserNSMode != "", plan.Harmless, "userns_mode", "a pod has the node's ids"},
		{len(c.Devices) > 0, plan.Fatal, "devices", "a cluster grants them through its own plugins; drop them, and add those by hand"},
		{len(c.ExternalLinks) > 0, plan.Fatal, "external_links", "a pod has no names of its own for others; use theirs"},
		{len(c.VolumesFrom) > 0, plan.Fatal, "volumes_from", "pods share only claims; use a named volume"},
		{c.Image == "host", plan.Fatal, "image", "only kern has that one"},
	} {
		if gap.given {
			s.report(gap.level, gap.key, "%s", gap.text)
		}
	}
	for _, key := range sortedKeys(c.Extensions) {
		if strings.HasPrefix(key, "x-kern-") {
			s.report(plan.Fatal, key, "a cluster would not apply it; leave it to a file that only kern reads")
		}
	}
}
