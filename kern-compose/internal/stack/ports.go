package stack

import (
	"fmt"
	"slices"
	"strings"

	"kern/kern-compose/internal/plan"
	"kern/lib/boxspec"
	"kern/lib/publish"
)

// FormatPorts is as in kern ps.
func FormatPorts(ports []boxspec.Port) string {
	var texts []string
	for _, port := range ports {
		texts = append(texts, port.String())
	}
	return strings.Join(texts, ", ")
}

func portFlag(port boxspec.Port) string {
	address, host, box := port.Address, "", fmt.Sprint(port.Box, "-", port.Box+port.Count-1)
	if strings.Contains(address, ":") {
		address = "[" + address + "]"
	}
	if port.Host != 0 {
		host = fmt.Sprint(port.Host, "-", port.Host+port.Count-1)
	}
	return fmt.Sprintf("--publish=%s:%s:%s/%s", address, host, box, port.Protocol)
}

// choosePorts settles the host ports of the new boxes, and finds one that is taken before anything is stopped or started.
// The boxes that leave will have freed theirs, and those that stay keep theirs even while they are stopped.
func choosePorts(missing []*blueprint, leaving, staying []Member) error {
	var freed, claimed []boxspec.Port
	for _, member := range Keep(leaving, func(m Member) bool { return m.Status.Alive() }) {
		freed = append(freed, member.Spec.Ports...)
	}
	for _, member := range staying {
		claimed = append(claimed, member.Spec.Ports...)
	}
	for _, b := range missing {
		for _, port := range b.Ports {
			if port.Choices == 0 {
				claimed = append(claimed, port.Port)
			}
		}
	}
	for _, b := range missing {
		for _, port := range b.Ports {
			chosen, err := choosePort(port, freed, claimed)
			if err != nil {
				return fmt.Errorf("service %s: ports: %w", b.Name, err)
			}
			b.ports, claimed = append(b.ports, chosen), append(claimed, chosen)
		}
	}
	return nil
}

func choosePort(port plan.Port, freed, claimed []boxspec.Port) (boxspec.Port, error) {
	if port.Choices == 0 {
		return port.Port, checkFree(port.Port, freed)
	}
	candidate := port.Port
	for ; candidate.Host < port.Host+port.Choices; candidate.Host++ {
		if !overlaps(candidate, claimed) && checkFree(candidate, freed) == nil {
			return candidate, nil
		}
	}
	return candidate, fmt.Errorf("no host port from %d to %d is free; give a wider range", port.Host, candidate.Host-1)
}

func checkFree(port boxspec.Port, freed []boxspec.Port) error {
	if port.Host == 0 || overlaps(port, freed) {
		return nil
	}
	publisher, err := publish.Bind([]boxspec.Port{port})
	publisher.Close()
	return err
}

func overlaps(port boxspec.Port, others []boxspec.Port) bool {
	return slices.ContainsFunc(others, func(other boxspec.Port) bool {
		return other.Clashes(port, port.Host) || port.Clashes(other, other.Host)
	})
}
