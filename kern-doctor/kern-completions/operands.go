package main

import (
	"regexp"
	"slices"
	"strings"
)

// A slot is one operand of a usage line.
type slot struct {
	placeholder        string
	optional, repeated bool
}

var (
	flagsInUsage = regexp.MustCompile(`\[flags\]|\[--?\w[^]]*\]|\[--\]|\[-- [^]]*\]|(^| )--?\w[\w-]*( [A-Z]+)?`)
	slotInUsage  = regexp.MustCompile(`^(\[?)([A-Z].*?)(\.\.\.)?(\]?)(\.\.\.)?$`)
)

// operandsAt returns the placeholders that a usage line, such as
// "[flags] [PROFILE...] BOX... | --all", allows after so many operands.
func operandsAt(usage string, before int) (placeholders []string) {
	for form := range strings.SplitSeq(usage, " | ") {
		var slots []slot
		for word := range strings.FieldsSeq(flagsInUsage.ReplaceAllString(form, " ")) {
			if m := slotInUsage.FindStringSubmatch(word); m != nil {
				slots = append(slots, slot{m[2], m[1] != "", m[3]+m[5] != ""})
			}
		}
		for i, s := range slots {
			if takes(slots[:i], before, s.repeated) && !slices.Contains(placeholders, s.placeholder) {
				placeholders = append(placeholders, s.placeholder)
			}
		}
	}
	return placeholders
}

// takes reports whether the slots can be filled by count operands or, if some may be left over, by fewer.
func takes(slots []slot, count int, leftOver bool) bool {
	required := 0
	for _, s := range slots {
		if !s.optional {
			required++
		}
		leftOver = leftOver || s.repeated
	}
	return required <= count && (leftOver || count <= len(slots))
}
