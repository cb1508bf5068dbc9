package seccomp

import (
	"math/rand/v2"
	"testing"

	"golang.org/x/sys/unix"
)

// evaluate runs a filter as the kernel would.
func evaluate(t *testing.T, filter []unix.SockFilter, arch, call uint32, args [2]uint32) Action {
	data := map[uint32]uint32{callOffset: call, archOffset: arch, argsOffset: args[0], argsOffset + 8: args[1]}
	var a uint32
	for pc := 0; ; pc++ {
		in, taken := filter[pc], false
		switch in.Code {
		case unix.BPF_RET | unix.BPF_K:
			return Action(in.K)
		case unix.BPF_LD | unix.BPF_W | unix.BPF_ABS:
			a = data[in.K]
		case unix.BPF_ALU | unix.BPF_AND | unix.BPF_K:
			a &= in.K
		case unix.BPF_JMP | unix.BPF_JEQ:
			taken = a == in.K
		case unix.BPF_JMP | unix.BPF_JGE:
			taken = a >= in.K
		case unix.BPF_JMP | unix.BPF_JGT:
			taken = a > in.K
		default:
			t.Fatalf("unknown instruction %+v", in)
		}
		if taken {
			pc += int(in.Jt)
		} else {
			pc += int(in.Jf)
		}
	}
}

func (r Rule) decide(args [2]uint32) Action {
	for _, c := range r.Cases {
		if value := args[c.Arg] & c.Mask; c.Low <= value && value <= c.High {
			return c.Then
		}
	}
	return r.Otherwise
}

func TestTheFilterAgreesWithTheRules(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 64 {
		options := Options{Denylist: random.IntN(4) == 0, Nesting: random.IntN(2) == 0, Capabilities: random.Uint64()}
		policy := New(options)
		filter := policy.Compile()
		for call := range uint32(callLimit + 50) {
			rule := policy.Rule(call)
			values := []uint32{0, random.Uint32()}
			for _, c := range rule.Cases {
				values = append(values, c.Low-1, c.Low, c.High, c.High+1, c.Mask&-c.Mask)
			}
			for _, value := range values {
				for _, args := range [][2]uint32{{value, 0}, {0, value}} {
					if got, want := evaluate(t, filter, nativeArch, call, args), rule.decide(args); got != want {
						t.Fatalf("%+v: call %d with %#x gives %#x, want %#x", options, call, args, got, want)
					}
				}
			}
			if evaluate(t, filter, unix.AUDIT_ARCH_I386, call, [2]uint32{}) != Kill || evaluate(t, filter, nativeArch, x32Bit|call, [2]uint32{}) != Kill {
				t.Fatalf("%+v: call %d of a foreign ABI is not killed", options, call)
			}
		}
	}
}
