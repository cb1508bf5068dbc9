package seccomp

import (
	"math"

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

	filter := append(make([]unix.SockFilter, 0, 256),
		load(archOffset), jump(unix.BPF_JEQ, nativeArch, 1, 0), verdict(Kill), load(callOffset))
	return appendSearch(filter, spans)
}

func appendSearch(filter []unix.SockFilter, spans []span) []unix.SockFilter {
	if len(spans) == 1 {
		return appendRule(filter, spans[0].rule)
	}
	lower, upper := spans[:len(spans)/2], spans[len(spans)/2:]
	fork := len(filter)
	filter = appendSearch(append(filter, unix.SockFilter{}), lower)
	distance := len(filter) - fork - 1
	if distance > math.MaxUint8 {
		panic("seccomp: the rules have outgrown a conditional jump")
	}
	filter[fork] = jump(unix.BPF_JGE, upper[0].first, uint8(distance), 0)
	return appendSearch(filter, upper)
}

func appendRule(filter []unix.SockFilter, rule Rule) []unix.SockFilter {
	for i, c := range rule.Cases {
		if i == 0 || c.Arg != rule.Cases[i-1].Arg || c.Mask != rule.Cases[i-1].Mask {
			filter = append(filter, load(argsOffset+8*c.Arg))
			if c.Mask != everyBit {
				filter = append(filter, unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: c.Mask})
			}
		}
		if c.Low == c.High {
			filter = append(filter, jump(unix.BPF_JEQ, c.Low, 0, 1))
		} else {
			filter = append(filter, jump(unix.BPF_JGE, c.Low, 0, 2), jump(unix.BPF_JGT, c.High, 1, 0))
		}
		filter = append(filter, verdict(c.Then))
	}
	return append(filter, verdict(rule.Otherwise))
}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func jump(test uint16, value uint32, ifTrue, ifFalse uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: ifTrue, Jf: ifFalse}
}

func verdict(action Action) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: uint32(action)}
}
