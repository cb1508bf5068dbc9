package main

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"kern/lib/cli"
)

// A style is the parameters of a terminal's SGR sequence. None carries a meaning that the text lacks.
type style string

const (
	plain    style = ""
	bold     style = "1"
	faint    style = "2"
	reversed style = "7"
	red      style = "31"
	green    style = "32"
	yellow   style = "33"
	blue     style = "34"
	cyan     style = "36"
)

// on is for text that has been through fit.
func (s style) on(text string) string {
	if s == plain {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[m"
}

// longestText bounds the work on a text, of which a screen shows only the start.
const longestText = 2048

func printable(text string) string { return cli.Printable(text[:min(len(text), longestText)]) }

// fit makes any text harmless and exactly width cells wide. All that is shown passes through it.
func fit(text string, width int) string {
	text = ansi.Truncate(printable(text), max(0, width), "…")
	return text + strings.Repeat(" ", max(0, width-ansi.StringWidth(text)))
}

func fitRight(text string, width int) string {
	return fit(strings.Repeat(" ", max(0, width-ansi.StringWidth(text)))+text, width)
}

var bars = []rune("▁▂▃▄▅▆▇█")

// graph draws the end of a history, up to its own peak or else to floor, so that noise stays flat.
func graph(h history, floor float64, width int) string {
	h = h[max(0, len(h)-width):]
	line := []rune(strings.Repeat(" ", width))
	if len(h) > 0 {
		floor = max(floor, slices.Max(h))
	}
	for i, value := range h {
		line[i] = bars[int(value/floor*float64(len(bars)-1)+0.5)]
	}
	return string(line)
}

// size has at most five characters, in units of 1024.
func size(bytes float64) string {
	unit := 0
	for ; bytes >= 999.5 && unit < 5; unit++ {
		bytes /= 1024
	}
	decimals := 0
	if bytes < 99.95 && unit > 0 {
		decimals = 1
	}
	return strconv.FormatFloat(bytes, 'f', decimals, 64) + "BKMGTP"[unit:unit+1]
}

func percent(value float64) string {
	if value < 99.95 {
		return strconv.FormatFloat(value, 'f', 1, 64) + "%"
	}
	return strconv.FormatFloat(value, 'f', 0, 64) + "%"
}

// age is in whole minutes at the finest, so that a screen of idle boxes is not redrawn every second.
func age(then time.Time) string {
	switch minutes := int(time.Since(then).Minutes()); {
	case minutes < 1:
		return "<1m"
	case minutes < 120:
		return strconv.Itoa(minutes) + "m"
	case minutes < 48*60:
		return strconv.Itoa(minutes/60) + "h"
	default:
		return strconv.Itoa(minutes/(24*60)) + "d"
	}
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.Itoa(n) + " " + many
}
