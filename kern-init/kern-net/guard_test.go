package main

import (
	"net/netip"
	"testing"

	"kern/lib/boxnet"
	"kern/lib/boxspec"
)

// A box's own kernel would not send most of these, but a raw socket can.
func TestNoListOpensTheHostOrItsLink(t *testing.T) {
	for _, allow := range [][]string{nil, {"0.0.0.0/0", "a.test"}} {
		g, err := newGuard(boxnet.Request{Net: boxspec.Net{Allow: allow}}, nil, func(string) {})
		if err != nil {
			t.Fatal(err)
		}
		for text, want := range map[string]bool{
			"127.0.0.1": false, "127.9.9.9": false, "0.0.0.0": false, "0.1.2.3": false, "169.254.1.1": false,
			"224.0.0.251": false, "255.255.255.255": false, boxnet.HostAddress.String(): false, "203.0.113.1": true, "10.1.1.1": true,
		} {
			address := netip.MustParseAddr(text)
			g.grant("a.test", []netip.Addr{address})
			if _, got := g.dial(netip.AddrPortFrom(address, 80), "tcp"); got != want {
				t.Errorf("with %q, dialling %s is allowed: %v", allow, text, got)
			}
		}
	}
}

func TestOnlyAllowedNamesAndPublicAddresses(t *testing.T) {
	g, _ := newGuard(boxnet.Request{Net: boxspec.Net{Allow: []string{"a.test", "*.b.test"}}}, nil, func(string) {})
	for name, want := range map[string]bool{
		"a.test": true, "x.a.test": false, "xa.test": false, "a.test.c": false, "b.test": false, "x.y.b.test": true, "xb.test": false, "\x00.b.test": false, "": false,
	} {
		if got := g.mayResolve(name); got != want {
			t.Errorf("%q resolves: %v", name, got)
		}
	}
	for text, want := range map[string]int{"10.0.0.1": 0, "172.16.0.1": 0, "100.100.0.1": 0, "192.0.0.192": 0, "127.0.0.1": 0, "203.0.113.1": 1} {
		if got := len(g.grant("a.test", []netip.Addr{netip.MustParseAddr(text)})); got != want {
			t.Errorf("%d of the answer %s is kept", got, text)
		}
	}
}
