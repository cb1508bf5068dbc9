package translate

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/types"

	"kern/kern-compose/internal/plan"
	"kern/lib/boxspec"
)

type hostPort struct {
	protocol string
	number   int
}

type portClaim struct {
	service string
	port    boxspec.Port
}

// ParsePort takes a range of host ports for one of the box as a choice among them.
func ParsePort(config types.ServicePortConfig) (plan.Port, error) {
	first, last, isRange := strings.Cut(config.Published, "-")
	port, err := boxspec.ParsePort(fmt.Sprintf("%s:%s:%d/%s", config.HostIP, first, config.Target, cmp.Or(config.Protocol, boxspec.TCP)))
	if end, _ := strconv.Atoi(last); err == nil && isRange {
		if port.Host == 0 || end < port.Host || end > 65535 {
			return plan.Port{}, fmt.Errorf("%s is not a rising range of ports from 1 to 65535", config.Published)
		}
		return plan.Port{Port: port, Choices: end - port.Host + 1}, nil
	}
	return plan.Port{Port: port}, err
}

func (s *service) publish() {
	var ports []plan.Port
	for _, config := range s.config.Ports {
		if port, err := ParsePort(config); s.accepts("ports", err) {
			ports = append(ports, port)
		}
	}
	slices.SortStableFunc(ports, func(a, b plan.Port) int {
		return cmp.Or(cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.Address, b.Address), a.Host-b.Host)
	})
	// The loader has made a port of each one in a range.
	for _, port := range ports {
		s.claim(port)
		if n := len(s.out.Ports); n > 0 && continues(s.out.Ports[n-1], port) {
			s.out.Ports[n-1].Count++
		} else {
			s.out.Ports = append(s.out.Ports, port)
		}
	}
	for _, port := range s.out.Ports {
		if boxes := len(s.out.Boxes); port.Host != 0 && boxes > max(1, port.Choices) {
			s.report(plan.Fatal, "ports", "the service's %d boxes cannot all have host port %d; give a range for them, or only the box's port", boxes, port.Host)
		} else if port.Host != 0 && port.Host < lowestPort() {
			s.report(plan.OnHost, "ports", "only root may bind host port %d here; choose one from %d up, or set the sysctl net.ipv4.ip_unprivileged_port_start=%[1]d", port.Host, lowestPort())
		}
	}
}

func continues(run, port plan.Port) bool {
	next := run
	next.Host, next.Box, next.Count = run.Host+run.Count, run.Box+run.Count, 1
	return run.Host != 0 && run.Choices == 0 && next == port
}

func (s *service) claim(port plan.Port) {
	if port.Host == 0 || port.Choices > 1 || len(s.out.Boxes) == 0 {
		return
	}
	key := hostPort{port.Protocol, port.Host}
	for _, other := range s.ports[key] {
		if other.port.Clashes(port.Port, port.Host) && !s.clashed[other.service] {
			s.clashed[other.service] = true
			s.report(plan.Fatal, "ports", "service %s publishes host port %d too; change one", other.service, port.Host)
		}
	}
	s.ports[key] = append(s.ports[key], portClaim{s.name, port.Port})
}

// lowestPort is the first that the caller may bind.
var lowestPort = sync.OnceValue(func() int {
	setting, _ := os.ReadFile("/proc/sys/net/ipv4/ip_unprivileged_port_start") // failing, binding tells
	lowest, _ := strconv.Atoi(strings.TrimSpace(string(setting)))
	if os.Geteuid() == 0 {
		return 0
	}
	return lowest
})
