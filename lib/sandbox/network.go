package sandbox

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"kern/lib/boxnet"
	"kern/lib/boxspec"
	"kern/lib/cli"
	"kern/lib/step"
)

// An uplink is a box's part in kern-net.
type uplink struct {
	*boxnet.Link
	boxnet.Answer
	made     step.Event // the keeper has the network namespace
	notify   func(string)
	watching sync.WaitGroup

	nameFiles map[string]string // of the box whose network this one shares
}

// Addresses are the box's on the networks of kern-net, after Run.
func (b *Box) Addresses() []netip.Addr { return b.uplink.Addresses }

// open starts kern-net, if the box needs it. It waits only for a pod's shared namespaces, which the keeper must be born in.
func (u *uplink) open(spec *boxspec.Spec) (err error) {
	if spec.NetOf != "" {
		if err := u.borrow(spec.NetOf); err != nil {
			return fmt.Errorf("--net container:%s: %w", spec.NetOf, err)
		}
	}
	if spec.Net == nil {
		return nil
	}
	if u.Link, err = boxnet.Open(spec); err == nil && spec.Net.Shared {
		if u.Answer, err = u.Attach(); err == nil && len(u.Namespaces) != 2 {
			err = errors.New("kern-net has not sent the pod's namespaces; you may be out of descriptors")
		}
	}
	return err
}

func (b *Box) connect(config Config) (err error) {
	if b.uplink.Link == nil {
		return nil
	}
	fds := append(b.EndFDs(), unix.PollFd{Fd: int32(b.uplink.made), Events: unix.POLLIN})
	if !b.foreignNet {
		if step.Poll(fds); HasEnded(fds) {
			return errors.New("the box ended before it had a network")
		}
		if b.uplink.Answer, err = b.uplink.Attach(int(b.netNamespace)); err != nil {
			return err
		}
	}
	if b.uplink.notify = config.Notify; config.Notify == nil {
		b.uplink.notify = notifyOnStderr
	}
	b.uplink.watching.Go(func() {
		fds[len(fds)-1].Fd = int32(b.uplink.FD())
		for step.Poll(fds); !HasEnded(fds); step.Poll(fds) {
			if err := b.uplink.Drain(b.uplink.notify); err != nil {
				b.killed.CompareAndSwap(nil, &killing{err: err})
				_ = b.aborted.Raise() // an eventfd that is far from full
				return
			}
		}
	})
	return nil
}

func notifyOnStderr(line string) {
	end := "\n"
	// With -t the terminal is raw, and a new line would start where this one ended.
	if mode, err := unix.IoctlGetTermios(unix.Stderr, unix.TCGETS); err == nil && mode.Oflag&unix.OPOST == 0 {
		end = "\r\n"
	}
	fmt.Fprint(os.Stderr, "kern: "+cli.Printable(line)+end)
}

// FlushNotices passes on what kern-net has last had to say, once the box has ended. Wait does so too.
func (p *Process) FlushNotices() {
	if p.uplink.notify != nil {
		_ = p.uplink.Drain(p.uplink.notify) // the box needs it no more
	}
}

const resolverPath = "/etc/resolv.conf"

// nameFile is the content of a file of /etc that tells the box its names.
func (p *planner) nameFile(path string) (string, error) {
	if path == "/etc/hostname" {
		return p.Spec.Hostname + "\n", nil
	}
	if p.Spec.NetOf != "" {
		borrowed := p.box.uplink.nameFiles[path]
		if path != resolverPath {
			borrowed += "127.0.1.1\t" + p.Spec.Hostname + "\n"
		}
		return borrowed, nil
	}
	var hosts []byte
	if isResolver := path == resolverPath; p.Spec.HostNet || isResolver {
		var err error
		if hosts, err = os.ReadFile(path); err != nil && !os.IsNotExist(err) {
			return "", fmt.Errorf("the box's network needs the host's %w", err)
		} else if isResolver {
			return p.resolverFile(string(hosts)), nil
		}
		hosts = append(hosts, '\n')
	}
	// The first line with a name wins.
	content := ""
	for _, host := range p.Spec.Hosts {
		if host.Address == boxspec.HostGateway {
			if host.Address = boxnet.HostAddress.String(); p.Spec.HostNet {
				host.Address = "127.0.0.1"
			}
		}
		content += host.Address + "\t" + host.Name + "\n"
	}
	own := "127.0.1.1"
	if addresses := p.box.Addresses(); len(addresses) > 0 {
		own = addresses[0].String()
	}
	return content + string(hosts) + "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n" + own + "\t" + p.Spec.Hostname + "\n", nil
}

// resolverFile is the host's, with the box's own servers, search list and options if it has any.
func (p *planner) resolverFile(hosts string) (content string) {
	servers, net, search, options := p.Spec.DNS, p.Spec.Net, p.Spec.DNSSearch, p.Spec.DNSOptions
	if net != nil {
		servers = []string{p.box.uplink.NameServer.String()}
	} else if len(servers)+len(search)+len(options) == 0 {
		return hosts
	}
	for _, server := range servers {
		content += "nameserver " + server + "\n"
	}
	if net != nil && len(net.Allow) > 0 { // the host's search list would only lead to names that are denied
		hosts = ""
	}
	replaced := map[string][]string{"nameserver": servers, "search": search, "domain": search, "options": options}
	for line := range strings.Lines(hosts) {
		if words := strings.Fields(line); len(words) > 1 {
			if own, known := replaced[words[0]]; known && len(own) == 0 {
				content += strings.Join(words, " ") + "\n"
			}
		}
	}
	if len(search) > 0 {
		content += "search " + strings.Join(search, " ") + "\n"
	}
	if net != nil && net.Pod != "" { // so that a member is found before a namesake on the search list
		options = append([]string{"ndots:0"}, options...)
	}
	if len(options) > 0 {
		content += "options " + strings.Join(options, " ") + "\n"
	}
	return content
}
