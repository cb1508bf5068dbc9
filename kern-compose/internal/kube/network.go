package kube

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"kern/kern-compose/internal/plan"
	"kern/kern-compose/internal/translate"
	"kern/lib/boxspec"
)

func (s *service) network(pod, labels object) {
	c := &s.config
	s.resolver(pod)
	switch {
	case c.NetworkMode == "host":
		pod["hostNetwork"] = true
		return
	case c.NetworkMode == "none":
		s.policy("service "+c.Name, dnsName(c.Name)+"-none", s.selector(), nil, nil)
	case c.NetworkMode == "bridge" || c.NetworkMode == "default":
		s.policy("service "+c.Name, dnsName(c.Name)+"-bridge", s.selector(), nil, wayOut)
	case c.NetworkMode != "":
		s.report(plan.Fatal, "network_mode", "a pod can share the network only of a service that is written with it")
	}
	names := []string{c.Name}
	for _, key := range sortedKeys(c.Networks) {
		attachment := cmp.Or(c.Networks[key], &types.ServiceNetworkConfig{})
		if names = append(names, attachment.Aliases...); attachment.Ipv4Address != "" {
			s.report(plan.Fatal, "networks.ipv4_address", "a cluster chooses the addresses; drop it, and use the service's name")
		}
		label := networkLabel + dnsName(s.Networks[key].Name)
		labels[label] = "member"
		peers := []object{{"podSelector": object{"matchLabels": object{label: "member"}}}}
		egress := []object{{"to": peers}, {"ports": []object{{"port": 53, "protocol": "UDP"}, {"port": 53, "protocol": "TCP"}}, "to": []object{inCluster}}}
		if !s.Networks[key].Internal {
			egress = wayOut
		}
		s.policy("network "+key, dnsName(s.Networks[key].Name), object{label: "member"}, []object{{"from": peers}}, egress)
	}
	if len(c.Networks) > 0 {
		s.names(names)
	}
	s.publish()
}

var (
	// everything is the empty selector, which prune would drop if it were an object.
	everything = struct{}{}
	inCluster  = object{"namespaceSelector": everything}

	// wayOut allows all. What a pod may reach of the stack is decided by the policies of the others.
	wayOut = []object{{}}
)

func (s *service) policy(owner, name string, selector object, ingress, egress []object) {
	s.add(owner, "networking.k8s.io/v1", "NetworkPolicy", name, object{"spec": object{
		"podSelector": object{"matchLabels": selector}, "policyTypes": []string{"Ingress", "Egress"}, "ingress": ingress, "egress": egress,
	}})
}

// names adds a headless Service for each, which leads to every port of the pod as a name in a stack does.
func (s *service) names(names []string) {
	if s.config.ContainerName != "" {
		names = append(names, s.config.ContainerName)
	}
	for _, other := range s.ServiceNames() {
		for _, link := range s.Services[other].Links {
			if target, alias, renamed := strings.Cut(link, ":"); renamed && target == s.config.Name {
				names = append(names, alias)
			}
		}
	}
	for _, name := range names {
		if dnsName(name) != strings.ToLower(name) {
			s.report(plan.Harmless, "name", "in the cluster it answers to %s and not to %s", dnsName(name), name)
		}
		s.add("service "+s.config.Name, "v1", "Service", dnsName(name), object{"spec": object{
			"clusterIP": "None", "publishNotReadyAddresses": true, "selector": s.selector(),
		}})
	}
}

// publish keeps a port inside the cluster unless it has an address other than loopback.
func (s *service) publish() {
	byKind := map[string][]object{}
	var open []object
	for _, config := range s.config.Ports {
		port, _ := translate.ParsePort(config) // which has been checked
		kind, protocol, number := "ClusterIP", strings.ToUpper(port.Protocol), cmp.Or(port.Host, port.Box)
		if address, _ := netip.ParseAddr(port.HostAddress()); !address.IsLoopback() {
			kind = "LoadBalancer"
		}
		name := fmt.Sprint(port.Protocol, "-", number)
		if !slices.ContainsFunc(byKind[kind], func(other object) bool { return other["name"] == name }) {
			byKind[kind] = append(byKind[kind], object{"name": name, "port": number, "targetPort": port.Box, "protocol": protocol})
			open = append(open, object{"port": port.Box, "protocol": protocol})
		}
	}
	owner, name := "service "+s.config.Name, dnsName(s.config.Name)
	for _, kind := range sortedKeys(byKind) {
		suffix := map[string]string{"ClusterIP": "-published", "LoadBalancer": "-public"}[kind]
		s.add(owner, "v1", "Service", name+suffix, object{"spec": object{"type": kind, "selector": s.selector(), "ports": byKind[kind]}})
	}
	if len(open) > 0 {
		s.policy(owner, name+"-published", s.selector(), []object{{"ports": open}}, nil)
	}
}

func (s *service) resolver(pod object) {
	c := &s.config
	var hosts, options []object
	for _, name := range sortedKeys(c.ExtraHosts) {
		for _, address := range c.ExtraHosts[name] {
			if address == boxspec.HostGateway {
				s.report(plan.Harmless, "extra_hosts", "a cluster has no one host, so %s gets no address", name)
			} else {
				hosts = append(hosts, object{"ip": address, "hostnames": []string{strings.ToLower(name)}})
			}
		}
	}
	for _, option := range c.DNSOpts {
		name, value, _ := strings.Cut(option, ":")
		options = append(options, object{"name": name, "value": value})
	}
	if len(c.DNS) > 0 {
		s.report(plan.Harmless, "dns", "the cluster's own server is asked first")
	}
	pod["hostAliases"] = hosts
	pod["dnsConfig"] = object{"nameservers": []string(c.DNS), "searches": []string(c.DNSSearch), "options": options}
}
