package boxnet

import (
	"fmt"
	"testing"
)

func FuzzNetwork(f *testing.F) {
	for _, text := range []string{"front", "back,internal,subnet=172.28.0.0/16", "a,subnet=10.0.0.1/24", "a,subnet=127.0.0.0/8", "a,subnet=::/64", "../a", "a,"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		network, err := ParseNetwork(text)
		if err != nil {
			return
		}
		pod, err := NewPod("p", []Network{network})
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		subnet := pod.Networks[0].Subnet
		if again, err := ParseNetwork(fmt.Sprint(network.Name, ",subnet=", subnet)); err != nil || again.Subnet != subnet || subnet.Contains(HostAddress) || subnet.Addr().IsLoopback() {
			t.Fatalf("%q gives %+v: %v", text, pod, err)
		}
	})
}
