package translate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"kern/kern-compose/internal/plan"
	"kern/lib/boxlog"
	"kern/lib/boxspec"
)

func (s *service) process() {
	c := &s.config
	s.out.Entrypoint, s.out.Command = c.Entrypoint, c.Command
	if c.User != "" {
		s.flag("user", c.User)
	}
	if c.WorkingDir != "" && !path.IsAbs(c.WorkingDir) {
		s.report(plan.Fatal, "working_dir", "the path must be absolute, such as /%s", c.WorkingDir)
	} else if c.WorkingDir != "" {
		s.flag("workdir", c.WorkingDir)
	}
	if c.Hostname != "" && s.accepts("hostname", boxspec.CheckName(c.Hostname, boxspec.MaxBoxName)) {
		s.flag("hostname", c.Hostname)
	}
	if c.Init != nil && *c.Init {
		s.flag("init", true)
	}
	if c.ReadOnly {
		s.flag("read-only", true)
	}
	if c.Tty {
		s.supervised("tty", true)
	}
	if c.StdinOpen {
		s.supervised("interactive", true)
	}
	for _, key := range sortedKeys(c.Labels) {
		if key == "" || strings.Contains(key, "=") {
			s.report(plan.Fatal, "labels", "%q cannot be the key of one", key)
		}
		s.flag("label", key+"="+c.Labels[key])
	}
}

func (s *service) environment() {
	for _, name := range sortedKeys(s.config.Environment) {
		// One without a value is set nowhere, so kern box finds none either, and unsets the image's.
		variable := name
		if value := s.config.Environment[name]; value != nil {
			variable += "=" + *value
		}
		if _, err := boxspec.UserEnv(nil, []string{name + "="}); err != nil {
			s.report(plan.Fatal, "environment", "%q cannot be the name of a variable; write NAME=VALUE with no space around the =", name)
		}
		s.flag("env", variable)
	}
}

// RestartPolicy is a service's, as --restart takes it. As in Docker, deploy overrules restart.
func RestartPolicy(c *types.ServiceConfig) string {
	if c.Deploy == nil || c.Deploy.RestartPolicy == nil {
		return cmp.Or(c.Restart, boxspec.RestartNo)
	}
	switch policy := c.Deploy.RestartPolicy; {
	case policy.Condition == "none":
		return boxspec.RestartNo
	case policy.Condition == "any" || policy.Condition == "":
		return boxspec.RestartAlways
	case policy.Condition == boxspec.RestartOnFailure && policy.MaxAttempts != nil:
		return fmt.Sprint(policy.Condition, ":", *policy.MaxAttempts)
	default:
		return policy.Condition
	}
}

func (s *service) lifecycle() {
	c := &s.config
	policy := RestartPolicy(c)
	if _, err := boxspec.ParseRestart(policy); s.accepts("restart", err) {
		s.supervised("restart", policy)
	}
	if c.Deploy != nil && c.Deploy.RestartPolicy != nil && c.Deploy.RestartPolicy.MaxAttempts != nil && policy == boxspec.RestartAlways {
		s.report(plan.Harmless, "deploy.restart_policy.max_attempts", "as in Docker, it counts only with the condition on-failure")
	}
	if c.StopSignal != "" {
		each(s, "stop_signal", "stop-signal", []string{c.StopSignal}, boxspec.ParseSignal)
	}
	if grace := c.StopGracePeriod; grace != nil && *grace < 0 {
		s.flag("stop-timeout", -1)
	} else if grace != nil {
		s.flag("stop-timeout", time.Duration(*grace))
	}
}

// ProbeOf says whose health check a service has.
func ProbeOf(check *types.HealthCheckConfig) plan.Probe {
	switch {
	case check != nil && (check.Disable || len(check.Test) > 0 && check.Test[0] == "NONE"):
		return plan.NoProbe
	case check != nil && len(check.Test) > 0:
		return plan.OwnProbe
	}
	return plan.ImageProbe
}

func (s *service) health() {
	check := s.config.HealthCheck
	switch s.out.Probe = ProbeOf(check); {
	case check == nil:
		return
	case s.out.Probe == plan.NoProbe:
		s.supervised("no-healthcheck", true)
		return
	case s.out.Probe == plan.ImageProbe:
	case len(check.Test) < 2 || strings.TrimSpace(check.Test[1]) == "":
		s.report(plan.Fatal, "healthcheck.test", "it has no command; give one, or disable: true")
	default:
		test := []string(check.Test)
		if test[0] == "CMD-SHELL" {
			test = append([]string{"CMD", "/bin/sh", "-c"}, test[1:]...)
		}
		encoded, _ := json.Marshal(test) // of strings
		s.supervised("health-cmd", string(encoded))
	}
	times := map[string]*types.Duration{"interval": check.Interval, "timeout": check.Timeout, "start-period": check.StartPeriod, "start-interval": check.StartInterval}
	for _, name := range sortedKeys(times) {
		if length := times[name]; length != nil && *length < 0 {
			s.report(plan.Fatal, "healthcheck."+strings.ReplaceAll(name, "-", "_"), "a time cannot be negative")
		} else if length != nil {
			s.supervised("health-"+name, time.Duration(*length))
		}
	}
	if check.Retries != nil {
		s.supervised("health-retries", *check.Retries)
	}
}

func (s *service) logging() {
	logging := cmp.Or(s.config.Logging, &types.LoggingConfig{})
	switch logging.Driver {
	case "", "json-file", "local":
	case "none":
		s.report(plan.Harmless, "logging.driver", "a box always has a log, so this one's is the smallest there can be")
		s.supervised("log-opt", "max-size=1k")
		s.supervised("log-opt", "max-file=1")
	default:
		s.report(plan.Fatal, "logging.driver", "%s is a driver of Docker's daemon; drop it, and pipe 'kern compose logs -f' to where the log should go", logging.Driver)
		return
	}
	for _, name := range sortedKeys(logging.Options) {
		option := name + "=" + logging.Options[name]
		if name != "max-size" && name != "max-file" {
			s.report(plan.Harmless, "logging.options."+name, "a log takes only max-size and max-file")
		} else if _, err := boxlog.ParseLimits([]string{option}); s.accepts("logging.options", err) {
			s.supervised("log-opt", option)
		}
	}
}
