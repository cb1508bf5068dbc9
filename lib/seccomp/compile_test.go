package seccomp

import (
	"math"
	"math/rand/v2"
	"testing"

	"golang.org/x/sys/unix"
)

// These tests take the tables of the architecture that they run on; scripts/test-guests runs them on the other.

// evaluate runs a filter as the kernel would.
func evaluate(t *testing.T, filter []unix.SockFilter, arch, call uint32, args [6]uint64) Action {
	data := [16]uint32{callOffset / 4: call, archOffset / 4: arch}
	for i, arg := range args {
		data[argsOffset/4+2*i], data[argsOffset/4+2*i+1] = uint32(arg), uint32(arg>>32)
	}
	var a uint32
	for pc := 0; ; pc++ {
		in, taken := filter[pc], false
		switch in.Code {
		case unix.BPF_RET | unix.BPF_K:
			return Action(in.K)
		case unix.BPF_LD | unix.BPF_W | unix.BPF_ABS:
			a = data[in.K/4]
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

func (p *Policy) decide(call uint32, args [6]uint64) Action {
	if call >= 1<<31 {
		return Missing
	} else if call >= x32Bit {
		return Kill
	}
	rule := p.Rule(call)
	for _, c := range rule.Cases {
		if value := uint32(args[c.Arg]) & c.Mask; c.Low <= value && value <= c.High {
			return c.Then
		}
	}
	return rule.Otherwise
}

// agree covers all 2³² numbers: a filter only compares one with its constants, so those and their neighbours stand for the rest.
func agree(t *testing.T, random *rand.Rand, policy *Policy) {
	filter := policy.Compile()
	calls := []uint32{x32Bit - 1, x32Bit, 1<<31 - 1, 1 << 31, math.MaxUint32}
	for call := range uint32(callLimit + 2) {
		calls = append(calls, call)
	}
	for _, in := range filter {
		if in.Code&7 == unix.BPF_JMP {
			calls = append(calls, in.K-1, in.K, in.K+1)
		}
	}
	for _, call := range calls {
		var args [6]uint64
		for i := range args {
			args[i] = random.Uint64()
		}
		check := func(args [6]uint64) {
			if got, want := evaluate(t, filter, nativeArch, call, args), policy.decide(call, args); got != want {
				t.Fatalf("call %d with %#x gives %#x, want %#x", call, args, got, want)
			}
		}
		check(args)
		for _, c := range policy.Rule(call).Cases {
			values := []uint32{c.Low - 1, c.Low, c.High, c.High + 1}
			for bit := range 32 {
				values = append(values, 1<<bit, c.Low^1<<bit)
			}
			for _, value := range values {
				edged := args
				edged[c.Arg] = args[c.Arg]&^everyBit | uint64(value)
				check(edged)
			}
		}
		for _, arch := range []uint32{unix.AUDIT_ARCH_X86_64, unix.AUDIT_ARCH_I386, unix.AUDIT_ARCH_AARCH64, unix.AUDIT_ARCH_ARM} {
			if arch != nativeArch && evaluate(t, filter, arch, call, args) != Kill {
				t.Fatalf("call %d of the architecture %#x is not killed", call, arch)
			}
		}
	}
}

func TestTheFilterAgreesWithTheRules(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 64 {
		options := Options{Denylist: round&1 != 0, Nesting: round&2 != 0, Capabilities: random.Uint64()}
		if round < 8 {
			options.Capabilities = -uint64(round >> 2) // none, and all
		}
		agree(t, random, New(options))
	}
}

func TestTheCompilerAgreesWithRandomRules(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	action := func() Action { return []Action{Allow, Kill, Missing, Refuse}[random.IntN(4)] }
	for range 64 {
		policy := &Policy{cases: map[uint16][]Case{}, unlisted: action()}
		for call, current := 0, action(); call < callLimit; call++ {
			if random.IntN(10) == 0 {
				current = action()
			}
			policy.actions[call] = current
		}
		for range 12 {
			call := []uint16{0, 1, 2, uint16(random.IntN(callLimit)), callLimit - 1}[random.IntN(5)]
			low, mask := random.Uint32N(16), []uint32{everyBit, 0xf, 0xf0f}[random.IntN(3)]
			policy.cases[call] = append(policy.cases[call], Case{random.Uint32N(2), mask, low, low + random.Uint32N(3), action()})
		}
		agree(t, random, policy)
	}
}

// A set of capabilities splits spans, and one too many would not fit a jump.
func TestEverySetOfCapabilitiesCompiles(t *testing.T) {
	if testing.Short() {
		t.Skip("it compiles 65,536 filters")
	}
	for subset := range 4 << len(mobyCapabilityCalls) {
		options := Options{Denylist: subset&1 != 0, Nesting: subset&2 != 0}
		for i, granted := range mobyCapabilityCalls {
			options.Capabilities |= uint64(subset>>(2+i)&1) << granted.capability
		}
		if size := len(New(options).Compile()); size > unix.BPF_MAXINSNS {
			t.Fatalf("%+v takes %d instructions", options, size)
		}
	}
}
