package main

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	dnsPort = 53
	// serverTime leaves a second server its turn before a client's usual five seconds are up.
	serverTime = 4 * time.Second
	clientTime = 6 * time.Second
	maxQuery   = 4096
	maxAsking  = 1024
)

var asking = make(chan struct{}, maxAsking)

// answerLater drops a query while too many are unanswered, and its client asks again.
func (p *pod) answerLater(query []byte, from *plug, send func([]byte)) {
	select {
	case asking <- struct{}{}:
	default:
		return
	}
	query = bytes.Clone(query)
	go func() {
		if reply := p.resolve(query, from, "udp"); reply != nil {
			send(reply)
		}
		<-asking
	}()
}

func (p *pod) serveDNSStream(conn net.Conn, from *plug) {
	for {
		_ = conn.SetReadDeadline(time.Now().Add(clientTime)) // reading tells of a failure
		query, err := readFramed(conn)
		if err != nil || writeFramed(conn, p.resolve(query, from, "tcp")) != nil {
			return
		}
	}
}

func readFramed(conn net.Conn) ([]byte, error) {
	var size uint16
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	message := make([]byte, size)
	_, err := io.ReadFull(conn, message)
	return message, err
}

func writeFramed(conn net.Conn, message []byte) error {
	_, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...))
	return err
}

// resolve returns the reply to a query, or nil for what is none.
func (p *pod) resolve(raw []byte, from *plug, protocol string) []byte {
	var query dnsmessage.Message
	if query.Unpack(raw) != nil || query.Response || len(query.Questions) != 1 {
		return nil
	}
	m, name := from.member, strings.ToLower(strings.TrimSuffix(query.Questions[0].Name.String(), "."))
	if addresses := m.find(name); len(addresses) > 0 {
		return reply(query, dnsmessage.RCodeSuccess, addresses)
	}
	switch {
	case from.wire.Internal && len(m.nameServers) == 0, m.guard.filters() && !m.guard.mayResolve(name):
		return reply(query, dnsmessage.RCodeNameError, nil)
	case m.guard.filters():
		return m.resolveAllowed(query, name)
	}
	if answer := m.forward(protocol, raw); answer != nil {
		return answer
	}
	return reply(query, dnsmessage.RCodeServerFailure, nil)
}

// forward returns the first answer that settles a query, or nil. Like the C library, it passes over a server that fails or refuses.
func (m *member) forward(protocol string, query []byte) []byte {
	for _, server := range m.servers() {
		answer, err := m.ask(protocol, server, query)
		if err != nil {
			continue
		}
		header, err := new(dnsmessage.Parser).Start(answer)
		if err == nil && header.ID == binary.BigEndian.Uint16(query) && header.RCode != dnsmessage.RCodeServerFailure && header.RCode != dnsmessage.RCodeRefused {
			return answer
		}
	}
	return nil
}

// resolveAllowed asks anew, so that nothing but the name leaves the box, and nothing but addresses comes back.
func (m *member) resolveAllowed(query dnsmessage.Message, name string) []byte {
	if query.Questions[0].Type != dnsmessage.TypeA {
		return reply(query, dnsmessage.RCodeSuccess, nil)
	}
	addresses, settled := m.lookUp(name)
	if !settled {
		return reply(query, dnsmessage.RCodeServerFailure, nil)
	}
	if addresses = m.guard.grant(name, addresses); len(addresses) == 0 {
		return reply(query, dnsmessage.RCodeNameError, nil)
	}
	return reply(query, dnsmessage.RCodeSuccess, addresses)
}

// lookUp does without Go's resolver, which would answer from the host's /etc/hosts.
func (m *member) lookUp(name string) (addresses []netip.Addr, settled bool) {
	message := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: uint16(rand.Uint32()), RecursionDesired: true},
		Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name + "."), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}},
	}
	query, _ := message.Pack() // of a name that the guard has checked
	err := message.Unpack(m.forward("udp", query))
	if message.Truncated {
		err = message.Unpack(m.forward("tcp", query))
	}
	for _, answer := range message.Answers {
		if record, isAddress := answer.Body.(*dnsmessage.AResource); isAddress {
			addresses = append(addresses, netip.AddrFrom4(record.A))
		}
	}
	return addresses, err == nil
}

// maxAnswers fit the 512 bytes that every client takes, unless the name is very long.
const maxAnswers = 16

func reply(query dnsmessage.Message, code dnsmessage.RCode, addresses []netip.Addr) []byte {
	message := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, RecursionDesired: query.RecursionDesired, RecursionAvailable: true, RCode: code},
		Questions: query.Questions,
	}
	for _, address := range addresses[:min(len(addresses), maxAnswers)] {
		if question := query.Questions[0]; question.Type == dnsmessage.TypeA {
			message.Answers = append(message.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 1},
				Body:   &dnsmessage.AResource{A: address.As4()},
			})
		}
	}
	packed, _ := message.Pack() // of a name that was unpacked
	return packed
}

// servers reads the host's file each time, since a laptop changes networks while its boxes run.
func (m *member) servers() []string {
	addresses := m.nameServers
	if len(addresses) == 0 {
		content, _ := os.ReadFile("/etc/resolv.conf")
		for line := range strings.Lines(string(content)) {
			if words := strings.Fields(line); len(words) > 1 && words[0] == "nameserver" {
				addresses = append(addresses, words[1])
			}
		}
	}
	if len(addresses) == 0 { // as the C library has it
		addresses = []string{"127.0.0.1"}
	}
	return addresses
}

func (m *member) ask(protocol, server string, query []byte) ([]byte, error) {
	conn, err := m.dialNameServer(protocol, server)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(serverTime)) // using it tells of a failure
	if protocol == "tcp" {
		if err := writeFramed(conn, query); err != nil {
			return nil, err
		}
		return readFramed(conn)
	}
	if _, err := conn.Write(query); err != nil {
		return nil, err
	}
	answer := make([]byte, 8192)
	n, err := conn.Read(answer)
	return answer[:n], err
}
