package translate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/consts"

	"kern/kern-compose/internal/plan"
)

// A keyTable has a verdict for each key, by its path less any list indexes. A key that it lacks is refused,
// so one that a later version of the format adds cannot pass unseen.
type keyTable struct {
	honoured []string // with all that is below them; their translation checks the values
	opened   []string // each key below them has its own verdict
	harmless map[string]string
	refused  map[string]string
	usual    map[string][]string // values that ask for nothing more than every box has
}

const (
	swarmOnly  = "it is for Swarm, and Docker Compose does nothing with it either"
	softLimit  = "it only weighs the service against others on a crowded host, and is not applied"
	notKept    = "they are not recorded"
	ownSpace   = "every box has its own; drop it"
	noGPU      = "GPUs are not granted by count; list their nodes, such as /dev/dri, under devices"
	noIPv6     = "a stack's networks are IPv4 only; drop it"
	noHooks    = "hooks are not run; do it in the entrypoint, or in a service that the others depend on"
	buildCache = "the build uses kern's own cache alone"
	noProof    = "no attestation is made"
)

var serviceKeys = keyTable{
	honoured: strings.Fields(`name profiles extends attach container_name scale links external_links depends_on image platform pull_policy
		command entrypoint environment env_file user group_add working_dir hostname init tty stdin_open labels label_file
		restart stop_signal stop_grace_period healthcheck logging read_only cap_add cap_drop security_opt ulimits sysctls
		cpus cpuset cpu_quota cpu_period cpu_count mem_limit memswap_limit pids_limit shm_size blkio_config.weight
		tmpfs volumes_from devices secrets configs network_mode ports expose dns dns_search dns_opt extra_hosts userns_mode

		build.context build.dockerfile build.dockerfile_inline build.args build.labels build.target build.secrets build.tags
		build.no_cache build.pull build.network build.extra_hosts build.additional_contexts build.platforms

		deploy.replicas deploy.restart_policy.condition deploy.restart_policy.max_attempts
		deploy.resources.limits.cpus deploy.resources.limits.memory deploy.resources.limits.pids

		volumes.type volumes.source volumes.target volumes.read_only volumes.bind.create_host_path volumes.volume.nocopy volumes.tmpfs
		networks.aliases networks.ipv4_address networks.priority networks.gw_priority networks.use_service_name_alias`),
	opened: strings.Fields(`build blkio_config deploy deploy.restart_policy deploy.resources deploy.resources.limits
		deploy.resources.reservations volumes volumes.bind volumes.volume networks`),
	usual: map[string][]string{
		"ipc": {"private", "shareable"}, "cgroup": {"private"}, "isolation": {"default"}, "build.isolation": {"default"},
		"runtime": {"runc", "crun", "io.containerd.runc.v2"}, "volume_driver": {"local"}, "deploy.mode": {"replicated"},
		"volumes.bind.propagation": {"private", "rprivate"}, "volumes.bind.recursive": {"enabled", "readonly"},
	},
	harmless: map[string]string{
		"annotations": notKept, "deploy.labels": swarmOnly, "volumes.volume.labels": notKept,
		"develop":    "it is for 'docker compose watch', which kern does not have",
		"cpu_shares": softLimit, "mem_reservation": softLimit, "mem_swappiness": softLimit, "oom_score_adj": softLimit,
		"deploy.resources.reservations.cpus": softLimit, "deploy.resources.reservations.memory": softLimit,
		"cpu_percent": "it is for Windows", "credential_spec": "it is for Windows",
		"deploy.mode": swarmOnly, "deploy.placement": swarmOnly, "deploy.update_config": swarmOnly, "deploy.rollback_config": swarmOnly,
		"deploy.endpoint_mode": swarmOnly, "deploy.restart_policy.delay": swarmOnly, "deploy.restart_policy.window": swarmOnly,
		"volumes.consistency": "it is for macOS", "volumes.bind.selinux": "a box has no SELinux label of its own, so nothing is relabelled",
		"build.cache_from": buildCache, "build.cache_to": buildCache, "build.provenance": noProof, "build.sbom": noProof,
		"pull_refresh_after": "the registry is asked each time",
	},
	refused: map[string]string{
		"runtime":        "that is a runtime of Docker's daemon, and kern runs Linux programs by itself",
		"use_api_socket": "it needs Docker's daemon, and kern has none",
		"provider":       "it needs a plugin of Docker's", "models": "it needs Docker's model runner",
		"privileged": "no box gets the host's devices and powers; list what it needs under devices and cap_add",
		"pid":        ownSpace, "ipc": ownSpace, "uts": ownSpace, "cgroup": ownSpace,
		"gpus": noGPU, "deploy.resources.reservations.devices": noGPU,
		"networks.ipv6_address": noIPv6, "mac_address": "a box's follows from its IP address; drop it",
		"pre_start": noHooks, "post_start": noHooks, "pre_stop": noHooks,
		"domainname":               "write the whole name as hostname",
		"oom_kill_disable":         "a box that runs out of memory is always killed; drop it, or raise mem_limit",
		"volumes.bind.propagation": "a box sees the mounts that the host has as it starts, and no later ones; drop it if those are enough",
		"build.ssh":                "no ssh agent is passed to a build; give it the key under build.secrets",
	},
}

var networkKeys = keyTable{
	honoured: strings.Fields("name external internal ipam.config.subnet ipam.config.gateway"),
	opened:   strings.Fields("ipam ipam.config driver_opts"),
	usual:    map[string][]string{"driver": {"bridge"}, "ipam.driver": {"default"}, "enable_ipv4": {"true"}, "attachable": {"true"}},
	harmless: map[string]string{
		"labels": notKept, "ipam.config.ip_range": "addresses that are not fixed are given from the top of the subnet",
		"driver_opts.com.docker.network.driver.mtu":  "connections are made anew from the host, with its own MTU",
		"driver_opts.com.docker.network.bridge.name": "the bridge is not among the host's devices",
	},
	refused: map[string]string{"driver": "a stack's networks are bridges of its own; use bridge, or network_mode: host", "enable_ipv6": noIPv6},
}

var volumeKeys = keyTable{
	honoured: strings.Fields("name external labels driver_opts"),
	usual:    map[string][]string{"driver": {"local"}},
	refused:  map[string]string{"driver": "it needs a plugin of Docker's; mount the storage on the host, and bind that folder"},
}

var fileKeys = keyTable{
	honoured: strings.Fields("name file environment content Content"), // the last is the loader's own
	harmless: map[string]string{"labels": notKept},
	refused:  map[string]string{"external": "that is a store of Swarm's; give a file, or an environment variable"},
}

// screen gives its verdict on each key of the subject.
func (s subject) screen(verdicts keyTable) {
	entries, _ := s.Keys[s.kind+"s"].(map[string]any)
	s.screenBelow(verdicts, "", entries[s.name])
}

func (s subject) screenBelow(verdicts keyTable, prefix string, value any) {
	items, _ := value.([]any)
	for _, item := range items {
		s.screenBelow(verdicts, prefix, item)
	}
	entries, _ := value.(map[string]any)
	for _, key := range sortedKeys(entries) {
		path, value := prefix+key, entries[key]
		switch text := fmt.Sprint(value); {
		case key == consts.Extensions, slices.Contains(verdicts.honoured, path), slices.Contains(verdicts.usual[path], text):
		case path == "networks": // whose own keys are names
			attachments, _ := value.(map[string]any)
			for _, name := range sortedKeys(attachments) {
				s.screenBelow(verdicts, path+".", attachments[name])
			}
		case slices.Contains(verdicts.opened, path):
			s.screenBelow(verdicts, path+".", value)
		case asksNothing(path, text):
		case verdicts.harmless[path] != "":
			s.report(plan.Harmless, path, "%s", verdicts.harmless[path])
		case verdicts.refused[path] != "":
			s.report(plan.Fatal, path, "%s", verdicts.refused[path])
		default:
			s.report(plan.Fatal, path, "kern has no such setting; drop it if the %s can do without", s.kind)
		}
	}
}

// asksNothing is true of an empty value, except where that turns something off.
func asksNothing(path, value string) bool {
	if path == "enable_ipv4" || path == "umask" || strings.HasPrefix(path, "driver_opts.") {
		return false
	}
	return slices.Contains([]string{"<nil>", "", "false", "0", "[]", "map[]"}, value)
}
