package seccomp

import (
	"math"
	"slices"

	"golang.org/x/sys/unix"
)

// Offsets in struct seccomp_data, on a little-endian machine.
const (
	callOffset = 0
	archOffset = 4
	argsOffset = 16
)

// x32Bit marks the calls of a second ABI that shares amd64's architecture code.
// No other architecture has calls this high, so all can treat it as foreign.
const x32Bit = 1 << 30

// A span is the calls from first up to the next span, which share a rule.
type span struct {
	first uint32
	rule  Rule
}

// Compile returns the policy as a filter: a binary search over spans of call numbers.
func (p *Policy) Compile() []unix.SockFilter {
	spans := make([]span, 0, 96)
	for call := range uint32(callLimit + 1) {
		rule := p.Rule(call)
		if n := len(spans); n == 0 || rule.Otherwise != spans[n-1].rule.Otherwise || rule.Cases != nil || spans[n-1].rule.Cases != nil {
			spans = append(spans, span{call, rule})
		}
	}
	// Negative numbers belong to no ABI; programs pass -1 to mean no call.
	spans = append(spans, span{x32Bit, Rule{Otherwise: Kill}}, span{1 << 31, Rule{Otherwise: Missing}})

	a := &assembler{reversed: make([]unix.SockFilter, 0, 160)}
	a.search(spans)
	a.jump(unix.BPF_JEQ, nativeArch, a.load(callOffset), a.verdict(Kill))
	a.load(archOffset)
	slices.Reverse(a.reversed)
	return a.reversed
}

// An assembler writes a filter from its end, since jumps only go forward.
// Each method returns the label of the instruction at which its code starts.
type assembler struct {
	reversed []unix.SockFilter
	verdicts []label
}

// A label is an index of reversed.
type label int

func (a *assembler) search(spans []span) label {
	if len(spans) == 1 {
		return a.rule(spans[0].rule)
	}
	lower, upper := spans[:len(spans)/2], spans[len(spans)/2:]
	return a.jump(unix.BPF_JGE, upper[0].first, a.search(upper), a.search(lower))
}

func (a *assembler) rule(rule Rule) label {
	next := a.verdict(rule.Otherwise)
	for i, c := range slices.Backward(rule.Cases) {
		if then := a.verdict(c.Then); c.Low == c.High {
			next = a.jump(unix.BPF_JEQ, c.Low, then, next)
		} else {
			next = a.jump(unix.BPF_JGE, c.Low, a.jump(unix.BPF_JGT, c.High, next, then), next)
		}
		if i == 0 || c.Arg != rule.Cases[i-1].Arg || c.Mask != rule.Cases[i-1].Mask {
			if c.Mask != everyBit {
				a.emit(unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: c.Mask})
			}
			next = a.load(argsOffset + 8*c.Arg)
		}
	}
	return next
}

func (a *assembler) emit(instruction unix.SockFilter) label {
	a.reversed = append(a.reversed, instruction)
	return label(len(a.reversed) - 1)
}

// load goes on with the instruction that was written before it.
func (a *assembler) load(offset uint32) label {
	return a.emit(unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset})
}

func (a *assembler) jump(test uint16, value uint32, ifTrue, ifFalse label) label {
	next := label(len(a.reversed) - 1)
	if next-min(ifTrue, ifFalse) > math.MaxUint8 {
		panic("seccomp: the rules have outgrown a conditional jump")
	}
	return a.emit(unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(next - ifTrue), Jf: uint8(next - ifFalse)})
}

// verdict writes each action once, since the kernel's time to install a filter grows with its length.
func (a *assembler) verdict(action Action) label {
	for _, known := range a.verdicts {
		if a.reversed[known].K == uint32(action) {
			return known
		}
	}
	a.verdicts = append(a.verdicts, a.emit(unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: uint32(action)}))
	return a.verdicts[len(a.verdicts)-1]
}
