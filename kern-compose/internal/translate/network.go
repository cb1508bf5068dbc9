package translate

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"kern/kern-compose/internal/plan"
	"kern/lib/boxnet"
	"kern/lib/boxspec"
)

// planNetworks gives the pod the networks of every service, so that it is the same whichever of them are chosen.
func (t *translator) planNetworks() {
	chosen := map[string]bool{}
	for name, service := range t.all {
		for key := range service.Networks {
			_, enabled := t.Services[name]
			chosen[key] = chosen[key] || enabled
		}
	}
	for _, key := range sortedKeys(chosen) {
		config, s := t.Networks[key], subject{t, "network", key}
		if config.External {
			continue
		}
		before := len(t.stack.Problems)
		s.screen(networkKeys)
		t.stack.Networks = append(t.stack.Networks, boxnet.Network{
			Name: plan.Fit(key), Internal: config.Internal, Subnet: s.subnet(config), ExternalName: config.Name,
		})
		if config.Name != t.Name+"_"+key {
			if pod, _, found := t.findNetwork(config.Name); found && pod.Stack != t.Name {
				s.report(plan.OnHost, "name", "pod %s has the network %s already; give it external: true to join that, or change the name", pod.Name, config.Name)
			}
		}
		if !chosen[key] {
			t.stack.Problems = t.stack.Problems[:before]
		}
	}
	if t.networks = slices.Clone(t.stack.Networks); len(t.networks) > 0 {
		_, err := boxnet.NewPod("", t.networks) // which gives them their subnets
		subject{t, "stack", t.Name}.accepts("networks", err)
	}
}

func (s subject) subnet(config types.NetworkConfig) netip.Prefix {
	if len(config.Ipam.Config) == 0 {
		return netip.Prefix{}
	} else if len(config.Ipam.Config) > 1 {
		s.report(plan.Fatal, "ipam.config", "a network has one subnet, of IPv4; keep that")
	}
	pool := config.Ipam.Config[0]
	network, err := boxnet.ParseNetwork("n,subnet=" + pool.Subnet)
	if !s.accepts("ipam.config.subnet", errors.Unwrap(err)) {
		return netip.Prefix{}
	} else if gateway := network.Gateway().String(); cmp.Or(pool.Gateway, gateway) != gateway {
		s.report(plan.Fatal, "ipam.config.gateway", "it is always the subnet's first address, %s", gateway)
	}
	return network.Subnet
}

func (t *translator) checkCrowds() {
	for _, network := range t.networks {
		if room := 1<<(32-network.Subnet.Bits()) - 3; t.crowds[network.Name] > room {
			subject{t, "network", network.Name}.report(plan.Fatal, "ipam.config.subnet", "%s has room for %d boxes and not %d; give a larger one", network.Subnet, room, t.crowds[network.Name])
		}
	}
}

// ModeOf is a service's network_mode or, if it shares another's, the mode of the service at the end of that chain, and its name.
func ModeOf(all types.Services, name string) (mode, owner string) {
	for range all { // the loader has refused cycles only among the chosen services
		if other, shares := strings.CutPrefix(all[name].NetworkMode, types.ServicePrefix); shares {
			name = other
		}
	}
	return all[name].NetworkMode, name
}

func (s *service) network() {
	c := &s.config
	mode, owner := ModeOf(s.all, s.name)
	if c.NetworkMode != "" && len(c.Links)+len(c.ExternalLinks) > 0 {
		s.report(plan.Fatal, "links", "a service finds others only on networks that it shares with them; drop network_mode")
	}
	switch {
	case mode == "host":
		s.flag("net", mode)
		if len(c.Ports) > 0 {
			s.report(plan.Harmless, "ports", "on the host's network the service's ports are the host's already, and Docker drops these too")
		}
		s.resolver(func(string) bool { return true })
		return
	case owner != s.name:
		s.borrow(s.boxName(owner, 1))
		return
	case strings.HasPrefix(mode, types.ContainerPrefix):
		s.borrow(strings.TrimPrefix(mode, types.ContainerPrefix))
		return
	case mode == "none":
		s.resolver(func(string) bool { return false })
	case mode == "bridge" || mode == "default":
		s.flag("net", "nat")
		s.resolver(func(string) bool { return true })
	case mode != "":
		s.report(plan.Fatal, "network_mode", "%s is not supported; use bridge, host, none, service:NAME or container:NAME", mode)
	default:
		s.joinPod()
	}
	s.publish()
}

func (s *service) borrow(box string) {
	c := &s.config
	s.flag("net", types.ContainerPrefix+box)
	setsNetwork := slices.ContainsFunc(sortedKeys(c.Sysctls), func(name string) bool { return strings.HasPrefix(name, "net.") })
	if len(c.Ports)+len(c.DNS)+len(c.DNSSearch)+len(c.DNSOpts)+len(c.ExtraHosts) > 0 || setsNetwork {
		s.report(plan.Fatal, "network_mode", "ports, dns, extra_hosts and net sysctls belong to the owner of the network; move them to that")
	}
	if slices.ContainsFunc(c.CapAdd, func(name string) bool { return strings.HasSuffix(strings.ToUpper(name), "NET_ADMIN") }) {
		s.report(plan.Fatal, "cap_add", "NET_ADMIN gives no right over another's network; let this service own the network, and the other share it")
	}
}

func (s *service) joinPod() {
	var reached boxnet.Pod
	home, leadsOut := "", false // the pod that gives the box its way out and its DNS
	for _, key := range s.networkKeys() {
		pod, network := s.locate(key)
		if home == "" || !leadsOut && !network.Internal {
			home, leadsOut = pod, !network.Internal
		}
		config := s.attached(key)
		attachment := boxspec.Attachment{Pod: pod, Network: network.Name, Address: config.Ipv4Address, Aliases: slices.Clone(config.Aliases)}
		if config.ServiceNameAliasEnabled() {
			attachment.Aliases = append(attachment.Aliases, s.name)
		}
		for _, alias := range attachment.Aliases {
			if !boxspec.IsHostName(alias) {
				s.report(plan.Fatal, "networks.aliases", "%q cannot be a name in DNS; use letters, digits, - and _, with dots between", alias)
			}
		}
		s.checkAddress(attachment, network, bool(s.Networks[key].External) || len(s.Networks[key].Ipam.Config) > 0)
		reached.Networks, s.out.Attachments = append(reached.Networks, network), append(s.out.Attachments, attachment)
	}
	s.flag("pod", home)
	link := func(text string) (any, error) {
		_, _, err := boxspec.ParseLink(text)
		return nil, err
	}
	each(s, "links", "link", s.config.Links, link)
	each(s, "external_links", "link", s.config.ExternalLinks, link)
	s.resolver(func(address string) bool { return leadsOut || reached.Holds(address) })
}

func (s *service) attached(key string) *types.ServiceNetworkConfig {
	return cmp.Or(s.config.Networks[key], &types.ServiceNetworkConfig{})
}

// networkKeys puts the stack's own networks first, so that its db is found before another stack's.
func (s *service) networkKeys() []string {
	keys, rank := s.config.NetworksByPriority(), map[types.External]int{true: 1}
	slices.SortStableFunc(keys, func(a, b string) int {
		return cmp.Or(s.attached(b).GatewayPriority-s.attached(a).GatewayPriority, rank[s.Networks[a].External]-rank[s.Networks[b].External])
	})
	return keys
}

// locate returns one of the service's networks, with the name of the pod that has it.
func (s *service) locate(key string) (string, boxnet.Network) {
	if i := slices.IndexFunc(s.networks, func(n boxnet.Network) bool { return n.Name == plan.Fit(key) }); i >= 0 {
		s.crowds[s.networks[i].Name] += len(s.out.Boxes)
		return plan.Fit(s.Name), s.networks[i]
	}
	pod, network, found := s.findNetwork(s.Networks[key].Name)
	if !found {
		s.report(plan.OnHost, "networks", "the external network %s does not exist; start the stack that has it, or run 'kern pod create %[1]s'", s.Networks[key].Name)
	}
	return pod.Name, network
}

// findNetwork finds the network of a stack that has this name, or else the first of a pod that was made by hand.
func (t *translator) findNetwork(name string) (_ boxnet.Pod, _ boxnet.Network, found bool) {
	pods, _ := boxnet.List(t.state) // a damaged one cannot be joined
	for _, pod := range pods {
		for _, network := range pod.Networks {
			if network.ExternalName == name || pod.Stack == "" && pod.Name == name {
				return pod, network, true
			}
		}
	}
	return boxnet.Pod{}, boxnet.Network{}, false
}

func (s *service) checkAddress(attachment boxspec.Attachment, network boxnet.Network, hasSubnet bool) {
	const key = "networks.ipv4_address"
	address, _ := netip.ParseAddr(attachment.Address) // no subnet holds an invalid one
	claim := attachment.Pod + "/" + attachment.Network + ":" + attachment.Address
	switch {
	case attachment.Address == "" || !network.Subnet.IsValid():
		return
	case !hasSubnet:
		s.report(plan.Fatal, key, "network %s has no subnet to fix it in; give it one under ipam.config", network.Name)
	case !network.HasRoomAt(address):
		s.report(plan.Fatal, key, "%s must lie in %s, after the gateway's and before the last", attachment.Address, network.Subnet)
	case len(s.out.Boxes) > 1:
		s.report(plan.Fatal, key, "only one box can have it, and the service has %d", len(s.out.Boxes))
	case s.claims[claim] != "":
		s.report(plan.Fatal, key, "service %s has %s too; change one", s.claims[claim], address)
	}
	s.claims[claim] = s.name
}

// resolver leaves out the addresses that the box has no way to.
func (s *service) resolver(reaches func(address string) bool) {
	c := &s.config
	for _, server := range c.DNS {
		if reaches(server) {
			each(s, "dns", "dns", []string{server}, boxspec.ParseNameServer)
		} else {
			s.report(plan.Harmless, "dns", "the service has no way out to %s", server)
		}
	}
	for _, name := range sortedKeys(c.ExtraHosts) {
		for _, address := range c.ExtraHosts[name] {
			if address != boxspec.HostGateway || reaches(address) {
				each(s, "extra_hosts", "add-host", []string{name + "=" + address}, boxspec.ParseHost)
			} else {
				s.report(plan.Harmless, "extra_hosts", "the service has no way out to the host, so %s gets no address", name)
			}
		}
	}
	if c.NetworkMode == "none" && len(c.DNSSearch)+len(c.DNSOpts) > 0 {
		s.report(plan.Harmless, "dns_search", "the service has no network to search")
		return
	}
	each(s, "dns_search", "dns-search", c.DNSSearch, func(text string) (any, error) { return nil, boxspec.CheckResolver([]string{text}, nil) })
	each(s, "dns_opt", "dns-option", c.DNSOpts, func(text string) (any, error) { return nil, boxspec.CheckResolver(nil, []string{text}) })
}
