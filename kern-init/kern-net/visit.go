package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"

	"kern/lib/boxnet"
	"kern/lib/boxspec"
)

// A visit is a member's place on networks of another pod. This kern-net is a client of that one's in the
// box's stead, so the box has one link and one name server however many pods it is in.
type visit struct {
	conn    net.Conn
	mu      sync.Mutex // for one question at a time
	answers chan []netip.Addr
}

// attachmentsIn returns those of a request that are in one pod.
func attachmentsIn(request boxnet.Request, pod string) []boxspec.Attachment {
	return slices.DeleteFunc(slices.Clone(request.Attachments), func(a boxspec.Attachment) bool { return cmp.Or(a.Pod, request.Pod) != pod })
}

// visitOthers puts a member on the networks that it has outside its pod. If it loses one, its own link ends too.
func (m *member) visitOthers(request boxnet.Request, namespace int, link io.Closer) error {
	var networks []boxnet.Network
	for _, plug := range m.plugs {
		networks = append(networks, plug.wire.Network)
	}
	for _, name := range request.Pods() {
		if name == request.Pod {
			m.addFinder(func(name string) []netip.Addr { return m.pod.find(name, m) })
			continue
		}
		other, err := boxnet.Read(request.State, name)
		if err != nil {
			return err
		}
		stay := boxnet.Request{Net: boxspec.Net{Pod: name, Attachments: attachmentsIn(request, name)}, Names: request.Names, Devices: len(networks)}
		if networks, err = addNetworks(networks, other, stay.Attachments); err != nil {
			return err
		}
		file, answer, err := boxnet.Visit(request.State, other, stay, namespace)
		if err != nil {
			return err
		}
		v := &visit{answers: make(chan []netip.Addr)}
		v.conn, err = net.FileConn(file)
		if file.Close(); err != nil {
			return err
		}
		m.visits, m.elsewhere = append(m.visits, v), append(m.elsewhere, answer.Addresses...)
		m.addFinder(v.find)
		go v.listen(link)
	}
	return nil
}

// addNetworks refuses one that the box's routes could not tell from another.
func addNetworks(networks []boxnet.Network, pod boxnet.Pod, attachments []boxspec.Attachment) ([]boxnet.Network, error) {
	if pod.Shared {
		return nil, fmt.Errorf("the boxes of pod %s share one network, so none can be in another pod too", pod.Name)
	}
	for _, network := range pod.Networks {
		if !slices.ContainsFunc(attachments, func(a boxspec.Attachment) bool { return a.Network == network.Name }) {
			continue
		} else if network.Overlaps(networks) {
			return nil, fmt.Errorf("network %s of pod %s has %s, which overlaps another of the box's networks; give one of them another subnet", network.Name, pod.Name, network.Subnet)
		}
		networks = append(networks, network)
	}
	return networks, nil
}

func (v *visit) listen(link io.Closer) {
	defer link.Close()
	defer close(v.answers)
	for addresses := []netip.Addr(nil); receive(v.conn, &addresses); addresses = nil {
		v.answers <- addresses
	}
}

// receive reads a question or an answer, and reports whether there was one.
func receive(conn net.Conn, into any) bool {
	message := make([]byte, 2048)
	n, err := conn.Read(message)
	return err == nil && json.Unmarshal(message[:n], into) == nil
}

func (v *visit) find(name string) []netip.Addr {
	v.mu.Lock()
	defer v.mu.Unlock()
	if json.NewEncoder(v.conn).Encode(name) != nil {
		return nil
	}
	return <-v.answers
}

// answerQuestions is the other end of find. It returns when the member hangs up.
func (m *member) answerQuestions(conn net.Conn) {
	for name := ""; receive(conn, &name); {
		addresses := m.pod.find(name, m)
		_ = json.NewEncoder(conn).Encode(addresses[:min(len(addresses), maxAnswers)]) // reading tells of a failure
	}
}

func (m *member) addFinder(find func(name string) []netip.Addr) {
	m.pod.mu.Lock()
	defer m.pod.mu.Unlock()
	m.finders = append(m.finders, find)
}

// find returns the addresses that a name has for the member, in the first of its pods that knows it.
func (m *member) find(name string) []netip.Addr {
	m.pod.mu.RLock()
	finders := m.finders
	m.pod.mu.RUnlock()
	for _, find := range finders {
		if addresses := find(cmp.Or(m.links[name], name)); len(addresses) > 0 {
			return addresses
		}
	}
	return nil
}
