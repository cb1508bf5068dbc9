package main

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"kern/lib/boxnet"
	"kern/lib/boxspec"
)

// The network is internal, so no query is passed on.
func FuzzQuery(f *testing.F) {
	for _, name := range []string{"db.", "DB.", "db.other.", "."} {
		for _, kind := range []dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeAAAA} {
			query, _ := (&dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}}}).Pack()
			f.Add(query)
			f.Add(query[:len(query)-3])
		}
	}
	own := &plug{wire: &wire{Network: boxnet.Network{Internal: true}}, address: netip.MustParseAddr("10.0.0.2")}
	p := &pod{plugs: map[netip.Addr]*plug{own.address: own}}
	own.member = &member{pod: p, names: []string{"db"}, plugs: []*plug{own}, guard: &guard{}}
	own.member.addFinder(func(name string) []netip.Addr { return p.find(name, own.member) })
	f.Fuzz(func(t *testing.T, raw []byte) {
		var query, answer dnsmessage.Message
		replied := p.resolve(raw, own, "udp")
		if query.Unpack(raw) != nil || query.Response || len(query.Questions) != 1 {
			if replied != nil {
				t.Fatalf("what is no query gets %x", replied)
			}
			return
		}
		known := strings.EqualFold(query.Questions[0].Name.String(), "db.")
		if err := answer.Unpack(replied); err != nil || !answer.Response || answer.ID != query.ID || answer.Questions[0].GoString() != query.Questions[0].GoString() ||
			(answer.RCode == dnsmessage.RCodeSuccess) != known || (len(answer.Answers) == 1) != (known && query.Questions[0].Type == dnsmessage.TypeA) {
			t.Fatalf("%#v gets %#v, %v", &query, &answer, err)
		}
	})
}

// A name resolves only if its labels are the entry's, and no entry lets a box dial the host or its link.
func FuzzAllowlist(f *testing.F) {
	for _, entry := range []string{"a.test", "*.test:443", "0.0.0.0/0", "127.0.0.0/3", "10.0.0.0/8:80"} {
		f.Add(entry, "a.test", uint32(0x7f000001))
		f.Add(entry, "xa.test", uint32(0x0a000001))
	}
	f.Fuzz(func(t *testing.T, entry, name string, number uint32) {
		g, err := newGuard(boxnet.Request{Net: boxspec.Net{Allow: []string{entry}}}, nil, func(string) {})
		if err != nil {
			return
		}
		d, address := g.allow[0], netip.AddrFrom4([4]byte{byte(number >> 24), byte(number >> 16), byte(number >> 8), byte(number)})
		resolves := g.mayResolve(name)
		if resolves {
			want, got := strings.Split(d.Name, "."), strings.Split(name, ".")
			if want[0] == "*" && len(got) >= len(want) {
				want, got = want[1:], got[len(got)-len(want)+1:]
			}
			if !slices.Equal(want, got) {
				t.Fatalf("%q lets %q resolve", entry, name)
			}
			g.grant(name, []netip.Addr{address})
		}
		_, dials := g.dial(netip.AddrPortFrom(address, 80), "tcp")
		covered := (d.Port == 0 || d.Port == 80) && (d.Addresses.Contains(address) || resolves && !address.IsPrivate())
		if dials && (!covered || address.IsLoopback() || address.IsLinkLocalUnicast() || number>>24 == 0) {
			t.Fatalf("%q lets a box dial %s", entry, address)
		}
	})
}
