package kube

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"kern/kern-compose/internal/plan"
	"kern/kern-compose/internal/translate"
)

// literal keeps Kubernetes from expanding $(NAME).
func literal(texts ...string) (escaped []string) {
	for _, text := range texts {
		escaped = append(escaped, strings.ReplaceAll(text, "$", "$$"))
	}
	return escaped
}

func (s *service) container(volumes map[string]object) object {
	c := &s.config
	var env []object
	for _, name := range sortedKeys(c.Environment) {
		if value := c.Environment[name]; value != nil {
			env = append(env, object{"name": name, "value": literal(*value)[0]})
		}
	}
	container := object{
		"name": dnsName(c.Name), "image": translate.ImageOf(s.Name, c), "env": env, "workingDir": c.WorkingDir, "tty": c.Tty, "stdin": c.StdinOpen,
		"imagePullPolicy": cmp.Or(map[string]string{plan.PullAlways: "Always", plan.PullNever: "Never"}[c.PullPolicy], "IfNotPresent"),
		"command":         literal(c.Entrypoint...), "args": literal(c.Command...),
		"securityContext": s.security(), "resources": s.resources(), "volumeMounts": s.mounts(volumes), "readinessProbe": s.probe(),
	}
	if c.Entrypoint != nil && strings.Join(c.Entrypoint, "") == "" { // an empty command would leave the image's entrypoint
		if container["command"], container["args"] = container["args"], nil; len(c.Command) == 0 {
			s.report(plan.Fatal, "entrypoint", "an empty one needs a command")
		}
	}
	return container
}

func (s *service) number(key, text string) any {
	id, err := strconv.ParseUint(text, 10, 31)
	if text == "" {
		return nil
	} else if err != nil && text != "root" {
		s.report(plan.Fatal, key, "a cluster takes only numbers; write that of %s in the image", text)
	}
	return &id
}

func (s *service) security() object {
	c := &s.config
	capabilities := func(names []string) (bare []string) {
		for _, name := range names {
			bare = append(bare, strings.TrimPrefix(strings.ToUpper(name), "CAP_"))
		}
		return bare
	}
	user, group, _ := strings.Cut(c.User, ":")
	context := object{
		"runAsUser": s.number("user", user), "runAsGroup": s.number("user", group), "readOnlyRootFilesystem": c.ReadOnly,
		"capabilities":   object{"add": capabilities(c.CapAdd), "drop": capabilities(c.CapDrop)},
		"seccompProfile": object{"type": "RuntimeDefault"},
	}
	if translate.NoNewPrivileges(c) {
		context["allowPrivilegeEscalation"] = new(false)
	}
	return context
}

func (s *service) resources() object {
	limits, requests := object{}, object{}
	given := translate.Limits(&s.config)
	for _, name := range sortedKeys(given) {
		if resource := map[string]string{"memory": "memory", "cpus": "cpu"}[name]; resource != "" {
			limits[resource] = given[name]
		} else {
			s.report(plan.Harmless, "its limits", "%s is the node's to set", name)
		}
	}
	var reserved types.Resource
	if deploy := s.config.Deploy; deploy != nil && deploy.Resources.Reservations != nil {
		reserved = *deploy.Resources.Reservations
	}
	if memory := cmp.Or(reserved.MemoryBytes, s.config.MemReservation); memory > 0 {
		requests["memory"] = strconv.FormatInt(int64(memory), 10)
	}
	if cpus := reserved.NanoCPUs.Value(); cpus > 0 {
		requests["cpu"] = strconv.FormatFloat(float64(cpus), 'f', -1, 32)
	}
	return object{"limits": limits, "requests": requests}
}

func seconds(length *types.Duration, standard time.Duration) int {
	if length != nil && *length != 0 {
		standard = time.Duration(*length)
	}
	return int(math.Ceil(standard.Seconds()))
}

// probe is for readiness, since a box that is unhealthy is not restarted either.
func (s *service) probe() object {
	check := s.config.HealthCheck
	if probe := translate.ProbeOf(check); check == nil || probe == plan.NoProbe {
		return nil
	} else if probe == plan.ImageProbe {
		s.report(plan.Harmless, "healthcheck", "a cluster does not run the image's test; give it here")
		return nil
	}
	command := check.Test[1:]
	if check.Test[0] == "CMD-SHELL" {
		command = slices.Concat([]string{"/bin/sh", "-c"}, command)
	}
	const standard = 30 * time.Second
	return object{
		"exec": object{"command": literal(command...)}, "failureThreshold": int(*cmp.Or(check.Retries, new(uint64(3)))),
		"periodSeconds": seconds(check.Interval, standard), "timeoutSeconds": seconds(check.Timeout, standard),
	}
}

// podSettings sets what Kubernetes has once for all the containers of a pod.
func (s *service) podSettings(pod object, members []*service) {
	var sysctls []object
	var groups []any
	grace := 0
	for _, member := range members {
		for _, name := range sortedKeys(member.config.Sysctls) {
			sysctls = append(sysctls, object{"name": name, "value": member.config.Sysctls[name]})
		}
		for _, group := range member.config.GroupAdd {
			groups = append(groups, member.number("group_add", group))
		}
		if length := seconds(member.config.StopGracePeriod, 10*time.Second); length < 0 {
			grace = math.MaxInt32
		} else {
			grace = max(grace, length)
		}
	}
	context := object{"sysctls": sysctls}
	if len(groups) > 0 {
		context["supplementalGroups"] = groups
	}
	if pod["securityContext"], pod["terminationGracePeriodSeconds"] = context, grace; s.config.Hostname != "" {
		if pod["hostname"] = dnsName(s.config.Hostname); pod["hostname"] != s.config.Hostname {
			s.report(plan.Harmless, "hostname", "it is %s in the cluster", pod["hostname"])
		}
	}
}
