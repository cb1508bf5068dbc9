package load

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"kern/kern-compose/internal/plan"
	"kern/lib/boxspec"
)

// A rule says what a key of [box.NAME] holds, and which key of a compose service it becomes.
type rule struct {
	to      string
	shape   func(any) (any, error)
	convert func(*converter, any) (any, error) // if it returns nil, nothing is set
}

const aliasesKey = "aliases"

var boxKeys = map[string]rule{
	"name": {"container_name", word, nil}, "image": {"image", word, nil}, "pull": {"pull_policy", word, nil},
	"build": {"build", asWritten, nil}, "replicas": {"scale", word, nil}, "depends_on": {"depends_on", listOrTable, conditions},
	"command": {"command", wordOrList, nil}, "entrypoint": {"entrypoint", wordOrList, nil},
	"env": {"environment", listOrTable, nil}, "env_file": {"env_file", list, envFiles}, "labels": {"labels", listOrTable, nil},
	"workdir": {"working_dir", word, nil}, "user": {"user", word, nil}, "group_add": {"group_add", list, nil},
	"hostname": {"hostname", word, nil}, "interactive": {"stdin_open", truth, nil}, "tty": {"tty", truth, nil},

	"read_only": {"read_only", truth, nil}, "volumes": {"volumes", list, volumes}, "secrets": {"secrets", list, secrets},
	"tmpfs": {"tmpfs", list, nil}, "shm_size": {"shm_size", word, nil}, "devices": {"devices", list, nil},

	"net": {"network_mode", word, networkMode}, "ports": {"ports", list, nil}, "networks": {"networks", list, attachments},
	"network_alias": {aliasesKey, list, nil}, "links": {"links", list, nil}, "add_host": {"extra_hosts", list, nil},
	"dns": {"dns", list, nil}, "dns_search": {"dns_search", list, nil}, "dns_option": {"dns_opt", list, nil},

	"cap_add": {"cap_add", list, nil}, "cap_drop": {"cap_drop", list, nil}, "security_opt": {"security_opt", list, nil},
	"ulimits": {"ulimits", pairs, ulimits}, "sysctls": {"sysctls", listOrTable, nil},
	"memory": {"mem_limit", word, nil}, "cpus": {"cpus", word, nil}, "cpuset_cpus": {"cpuset", word, nil}, "pids_limit": {"pids_limit", word, nil},

	"restart": {"restart", word, restart}, "init": {"init", truth, nil}, "log_opt": {"logging.options", pairs, nil},
	"stop_signal": {"stop_signal", word, nil}, "stop_timeout": {"stop_grace_period", duration, nil},
	"health_cmd": {"healthcheck.test", wordOrList, probe}, "no_healthcheck": {"healthcheck.disable", truth, nil},
	"health_interval": {"healthcheck.interval", duration, nil}, "health_timeout": {"healthcheck.timeout", duration, nil},
	"health_retries": {"healthcheck.retries", word, nil}, "health_start_period": {"healthcheck.start_period", duration, nil},
	"health_start_interval": {"healthcheck.start_interval", duration, nil},

	"profiles": {"x-kern-profiles", list, nil}, "config": {"x-kern-config", word, nil}, "rootfs": {"x-kern-rootfs", word, nil},
	"keep_id": {"x-kern-keep-id", truth, nil}, "egress_allow": {"x-kern-egress-allow", list, nil},
	"security_profile": {"x-kern-security-profile", word, nil}, "privileged": {"x-kern-privileged", truth, nil},
	"memory_swap_max": {"x-kern-memory-swap-max", word, nil}, "io_weight": {"x-kern-io-weight", word, nil},
	"nice": {"x-kern-nice", word, nil}, "require_limits": {"x-kern-require-limits", truth, nil},
	"landlock_rw": {"x-kern-landlock-rw", list, nil}, "timeout": {"x-kern-timeout", duration, nil},
}

var synonyms = map[string]string{
	"publish": "ports", "volume": "volumes", "secret": "secrets", "device": "devices", "label": "labels", "ulimit": "ulimits",
	"sysctl": "sysctls", "link": "links", "network": "net", "pod_network": "networks", "environment": "env",
}

func canonicalKey(written string) string {
	key := strings.ReplaceAll(strings.ToLower(written), "-", "_")
	return cmp.Or(synonyms[key], key)
}

func asWritten(value any) (any, error) { return value, nil }

// word takes a number as it would be typed after the flag.
func word(value any) (any, error) {
	switch value.(type) {
	case string, int, float64, bool:
		return fmt.Sprint(value), nil
	}
	return nil, errors.New("give one string or number")
}

func truth(value any) (any, error) {
	if _, isBool := value.(bool); !isBool {
		return nil, errors.New("write true or false, without quotes")
	}
	return value, nil
}

func duration(value any) (any, error) {
	text, err := word(value)
	if err == nil && strings.Trim(text.(string), "-0123456789.") == "" {
		return text.(string) + "s", nil
	}
	return text, err
}

// list lets one of a single item leave out its brackets.
func list(value any) (any, error) {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	for i := range items {
		var err error
		if items[i], err = word(items[i]); err != nil {
			return nil, errors.New("give a list of strings")
		}
	}
	return items, nil
}

func wordOrList(value any) (any, error) {
	if _, isList := value.([]any); isList {
		return list(value)
	}
	return word(value)
}

func listOrTable(value any) (any, error) {
	entries, isTable := value.(table)
	if !isTable {
		return list(value)
	}
	for key := range entries {
		var err error
		if entries[key], err = word(entries[key]); err != nil {
			return nil, fmt.Errorf("%s: %w, and put quotes around a name that has dots", key, err)
		}
	}
	return entries, nil
}

// pairs gives a table, for one or for a list of KEY=VALUE.
func pairs(value any) (any, error) {
	value, err := listOrTable(value)
	if items, isList := value.([]any); isList {
		entries := table{}
		for _, item := range items {
			key, text, _ := strings.Cut(item.(string), "=")
			entries[key] = text
		}
		return entries, nil
	}
	return value, err
}

func conditions(_ *converter, value any) (any, error) {
	needs, _ := value.(table)
	for name, written := range needs {
		condition := map[string]string{"started": plan.Started, "healthy": plan.Healthy, "completed": plan.Completed, "completed_successfully": plan.Completed}[strings.TrimPrefix(written.(string), "service_")]
		if condition == "" {
			return nil, fmt.Errorf("%s: the conditions are started, healthy and completed", name)
		}
		needs[name] = table{"condition": condition}
	}
	return value, nil
}

func envFiles(_ *converter, value any) (any, error) {
	for i, path := range value.([]any) {
		value.([]any)[i] = table{"path": path, "format": rawFormat}
	}
	return value, nil
}

// volumes declares the named ones, as using one does with kern box.
func volumes(c *converter, value any) (any, error) {
	for i, item := range value.([]any) {
		source, _, hasSource := strings.Cut(item.(string), ":")
		if hasSource && boxspec.CheckName(source, boxspec.MaxVolumeName) == nil {
			at(c.top, "volumes", source)
		} else if hasSource && strings.Contains(source, "/") && !strings.ContainsAny(source[:1], "/.~$") {
			value.([]any)[i] = "./" + item.(string)
		}
	}
	return value, nil
}

func secrets(c *converter, value any) (any, error) {
	for i, item := range value.([]any) {
		file, name, _ := strings.Cut(item.(string), ":")
		key := fmt.Sprint(c.name, "-", i+1)
		at(c.top, "secrets", key)["file"] = file
		value.([]any)[i] = table{"source": key, "target": cmp.Or(name, filepath.Base(file))}
	}
	return value, nil
}

func networkMode(_ *converter, value any) (any, error) {
	if value == "nat" {
		return "bridge", nil
	}
	return value, nil
}

func attachments(c *converter, value any) (any, error) {
	networks := table{}
	for i, item := range value.([]any) {
		attachment, err := boxspec.ParseAttachment(item.(string))
		if err != nil {
			return nil, err
		} else if attachment.Pod != "" {
			return nil, fmt.Errorf("%s names a pod; write [network.NAME] with external = true, and list that", item)
		}
		at(c.top, "networks", attachment.Network)
		entry := at(networks, attachment.Network)
		if entry["priority"] = len(value.([]any)) - i; attachment.Address != "" {
			entry["ipv4_address"] = attachment.Address
		}
		for _, alias := range attachment.Aliases {
			aliases, _ := entry["aliases"].([]any)
			entry["aliases"] = append(aliases, alias)
		}
	}
	return networks, nil
}

func ulimits(_ *converter, value any) (any, error) {
	for name, text := range value.(table) {
		limit, err := boxspec.ParseUlimit(name + "=" + text.(string))
		if err != nil {
			return nil, err
		}
		value.(table)[name] = table{"soft": int(limit.Soft), "hard": int(limit.Hard)}
	}
	return value, nil
}

// restart takes true as kern box does a bare --restart.
func restart(_ *converter, value any) (any, error) {
	return cmp.Or(map[any]any{"true": boxspec.RestartOnFailure, "false": boxspec.RestartNo}[value], value), nil
}

func probe(_ *converter, value any) (any, error) {
	if words, isList := value.([]any); isList && len(words) > 0 && words[0] != "CMD" && words[0] != "CMD-SHELL" {
		return append([]any{"CMD"}, words...), nil
	}
	return value, nil
}
