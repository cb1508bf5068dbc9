package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"kern/kern-box/internal/flagtype"
	"kern/lib/boxnet"
	"kern/lib/boxspec"
	"kern/lib/publish"
	"kern/lib/state"
)

type networkOptions struct {
	mode, pod                               string
	ports, attachments, aliases, dns, hosts []string
	allow, dnsSearch, dnsOptions, links     []string
}

func (n *networkOptions) define(f *pflag.FlagSet) {
	f.StringVar(&n.mode, "net", "none", "the network's `MODE`: none (loopback only), nat (outbound), host or container:BOX; also --network")
	f.VarP(flagtype.Many(&n.ports), "publish", "p", "publish a port, on loopback unless IP is given, as `[IP:]HOST:BOX[/udp]`")
	f.Var(flagtype.Many(&n.allow), "egress-allow", "connect out, but only to the `LIST`, such as pypi.org,*.pythonhosted.org:443")
	f.StringVar(&n.pod, "pod", "", "join the pod `NAME`")
	f.Var(flagtype.Many(&n.attachments), "pod-network", "be on the network `[POD/]NETWORK[:ADDRESS][,alias=NAME]` (default: the pod's first)")
	f.Var(flagtype.Many(&n.aliases), "network-alias", "answer to `NAME` too, in the pod")
	f.Var(flagtype.Many(&n.links), "link", "know a member of the pod by another name too, as `NAME:ALIAS`")
	f.Var(flagtype.Many(&n.dns), "dns", "ask the name server at `ADDRESS` in place of the host's")
	f.Var(flagtype.Many(&n.dnsSearch), "dns-search", "search `DOMAIN` in place of the host's list; . for none")
	f.Var(flagtype.Many(&n.dnsOptions), "dns-option", "give the resolver `OPTION`, such as ndots:2, in place of the host's")
	f.Var(flagtype.Many(&n.hosts), "add-host", "add `NAME:ADDRESS` to /etc/hosts; NAME:host-gateway reaches the host's loopback")
}

func (o *options) fillNetwork(spec *boxspec.Spec) (err error) {
	n := &o.network
	var portsErr, dnsErr, hostsErr error
	spec.Ports, portsErr = parseEach(n.ports, boxspec.ParsePort)
	spec.DNS, dnsErr = parseEach(n.dns, boxspec.ParseNameServer)
	spec.Hosts, hostsErr = parseEach(n.hosts, boxspec.ParseHost)
	spec.DNSSearch, spec.DNSOptions = n.dnsSearch, n.dnsOptions
	if err := cmp.Or(portsErr, dnsErr, hostsErr, boxspec.CheckResolver(n.dnsSearch, n.dnsOptions)); err != nil {
		return err
	}
	tunesResolver := len(n.dnsSearch)+len(n.dnsOptions) > 0
	if owner, borrows := strings.CutPrefix(n.mode, "container:"); borrows && owner != "" {
		spec.NetOf = owner
		if tunesResolver || o.flags.Changed("pod") || len(slices.Concat(n.ports, n.attachments, n.aliases, n.links, n.dns, n.hosts, n.allow)) > 0 || setsNetwork(spec) {
			return fmt.Errorf("with --net %s the ports, names and settings of the network are that box's; give those flags to it", n.mode)
		}
		return nil
	}
	inPod, filtered := o.flags.Changed("pod"), len(n.allow) > 0
	switch connected := n.mode != "none" || inPod || filtered; {
	case !slices.Contains([]string{"none", "nat", "host"}, n.mode):
		return fmt.Errorf("--net %s is not supported; use none, nat, host or container:BOX, or --pod for a network that boxes share", n.mode)
	case inPod && (n.pod == "" || o.flags.Changed("net")):
		return errors.New("--pod needs the name of a pod, which then gives the box its network; drop any --net")
	case filtered && (inPod || o.flags.Changed("net") && n.mode != "nat"):
		return errors.New("--egress-allow holds only for a box alone on --net nat, which it implies; drop --pod or --net")
	case !inPod && len(n.attachments)+len(n.aliases)+len(n.links) > 0:
		return errors.New("--pod-network, --network-alias and --link are for a member of a pod; add --pod")
	case spec.HostNet && len(spec.Ports) > 0:
		return errors.New("with --net host the box's ports are the host's already; drop -p")
	case !connected && (len(spec.DNS) > 0 || tunesResolver || spec.ReachesHost()):
		return errors.New("--dns and host-gateway need a network, and the box has none; add --net nat")
	case !connected || spec.HostNet:
		return nil
	}
	spec.Net = &boxspec.Net{Pod: n.pod, Aliases: n.aliases, Links: map[string]string{}}
	for _, link := range n.links {
		name, alias, err := boxspec.ParseLink(link)
		if spec.Net.Links[alias] = name; err != nil {
			return err
		}
	}
	for _, alias := range n.aliases {
		if !boxspec.IsHostName(alias) {
			return fmt.Errorf("--network-alias %s: use letters, digits, - and _, with dots between", alias)
		}
	}
	for _, list := range n.allow {
		spec.Net.Allow = append(spec.Net.Allow, strings.Split(list, ",")...)
	}
	if _, err := parseEach(spec.Net.Allow, boxspec.ParseDestination); err != nil {
		return err
	}
	spec.Net.Attachments, err = parseEach(n.attachments, boxspec.ParseAttachment)
	if err == nil && inPod {
		err = fillFromPod(spec)
	}
	return err
}

func setsNetwork(spec *boxspec.Spec) bool {
	return slices.ContainsFunc(spec.Sysctls, func(s boxspec.Sysctl) bool { return strings.HasPrefix(s.Name, "net.") })
}

func fillFromPod(spec *boxspec.Spec) error {
	dir, err := state.Open()
	if err != nil {
		return err
	}
	pod, err := boxnet.Read(dir, spec.Net.Pod)
	if spec.Net.Shared = pod.Shared; pod.Shared && (len(spec.Net.Attachments)+len(spec.Net.Links)+len(spec.DNS) > 0 || spec.ReachesHost() || setsNetwork(spec)) {
		return fmt.Errorf("the boxes of pod %s share one network, so none may have a --pod-network, --link, --dns, host-gateway or net sysctl of its own", pod.Name)
	}
	isOutside := func(server string) bool { return !pod.Holds(server) }
	if err == nil && (slices.ContainsFunc(spec.DNS, isOutside) || spec.ReachesHost()) && isShutIn(pod, spec.Net.Attachments) {
		return fmt.Errorf("--dns and host-gateway need a way out, and the box is only on internal networks of pod %s; drop them", pod.Name)
	}
	return err
}

func isShutIn(pod boxnet.Pod, attachments []boxspec.Attachment) bool {
	attachments = slices.DeleteFunc(slices.Clone(attachments), func(a boxspec.Attachment) bool { return cmp.Or(a.Pod, pod.Name) != pod.Name })
	for _, attachment := range attachments {
		if !slices.ContainsFunc(pod.Networks, func(n boxnet.Network) bool { return n.Name == attachment.Network && n.Internal }) {
			return false
		}
	}
	return len(attachments) > 0 || pod.Networks[0].Internal
}

// choosePorts settles the free ports of a detached box before its record is written. Its supervisor binds them again.
func choosePorts(spec *boxspec.Spec) error {
	publisher, err := publish.Bind(spec.Ports)
	publisher.Close()
	return err
}

func describeNetwork(spec *boxspec.Spec) (lines []string) {
	for _, port := range spec.Ports {
		lines = append(lines, "publish "+port.String())
	}
	switch net := spec.Net; {
	case spec.NetOf != "":
		return append(lines, "join the network of box "+spec.NetOf)
	case net == nil:
		return lines
	case net.Pod != "":
		return append(lines, "join the pod "+net.Pod+", through kern-net")
	case len(net.Allow) > 0:
		return append(lines, "connect out through kern-net, only to "+strings.Join(net.Allow, ", "))
	}
	return append(lines, "connect out through kern-net")
}
