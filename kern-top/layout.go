package main

import (
	"slices"
	"strings"
)

const (
	margin      = 2 // for the cursor
	leastGraph  = 6
	widestGraph = 30
	widestText  = 60
)

// A span is the room of one column, which is none if it is left out.
type span struct{ text, graph int }

// layout gives each column its least width, and shares out the rest: first to texts that are cut, then to graphs.
func (t *table) layout(width int) []span {
	spans, wanted := make([]span, len(t.columns)), make([]int, len(t.columns))
	spare := width - margin + 1
	for i, c := range t.columns {
		s, need := span{text: c.least}, c.least+1
		if c.graph > 0 && width >= 80 {
			s.graph, need = leastGraph, need+leastGraph+1
		}
		if c.optional && spare < need+2*c.least && t.sortedBy != i || i > 0 && spare < need {
			continue
		}
		spans[i], spare = s, spare-need
		for r := 0; r < len(t.shown) && !c.figure; r++ {
			wanted[i] = max(wanted[i], min(len(t.shown[r].cells[i].text), widestText))
		}
	}
	share := func(takes func(i int) *int) {
		for before := 0; spare != before; {
			before = spare
			for i := range spans {
				if room := takes(i); room != nil && *room > 0 && spare > 0 {
					*room++
					spare--
				}
			}
		}
	}
	share(func(i int) *int {
		if spans[i].text < wanted[i] {
			return &spans[i].text
		}
		return nil
	})
	share(func(i int) *int {
		if spans[i].graph < widestGraph {
			return &spans[i].graph
		}
		return nil
	})
	return spans
}

// render returns the heading and the rows that fit in height lines, with the cursor's among them.
func (t *table) render(width, height int) []string {
	spans := t.layout(width)
	lines := []string{t.heading(spans)}
	// An entry is a row's index or, for the title of that row's group, its complement.
	var entries []int
	grouped := slices.ContainsFunc(t.shown, func(r row) bool { return r.group != "" })
	for i, r := range t.shown {
		if grouped && (i == 0 || r.group != t.shown[i-1].group) {
			entries = append(entries, ^i)
		}
		entries = append(entries, i)
	}
	room, at := max(1, height-1), slices.Index(entries, t.cursor)
	t.scroll = max(0, at-room+1, min(t.scroll, at-1, len(entries)-room))
	for _, entry := range entries[t.scroll:min(len(entries), t.scroll+room)] {
		if entry < 0 {
			lines = append(lines, cyan.on(fit(stackTitle(t.shown[^entry:]), width)))
		} else {
			lines = append(lines, t.line(entry, spans, width))
		}
	}
	return lines
}

func (t *table) heading(spans []span) string {
	line := " "
	for i, c := range t.columns {
		if spans[i].text == 0 {
			continue
		}
		title := c.title
		if i == t.sortedBy && c.figure != t.reversed {
			title += "↓"
		} else if i == t.sortedBy {
			title += "↑"
		}
		if room := spans[i].text; spans[i].graph > 0 {
			line += " " + fit(title, room+1+spans[i].graph)
		} else if c.figure {
			line += " " + fitRight(title, room)
		} else {
			line += " " + fit(title, room)
		}
	}
	return bold.on(line)
}

func (t *table) line(index int, spans []span, width int) string {
	r, chosen := &t.shown[index], index == t.cursor
	var line strings.Builder
	add := func(s style, text string) {
		if r.style != plain && s == plain {
			s = r.style
		}
		if chosen {
			s = plain
		}
		line.WriteString(" " + s.on(text))
	}
	for i, c := range r.cells {
		if spans[i].text > 0 && t.columns[i].figure {
			add(c.style, fitRight(c.text, spans[i].text))
		} else if spans[i].text > 0 {
			add(c.style, fit(c.text, spans[i].text))
		}
		if spans[i].graph > 0 {
			add(blue, graph(c.history, t.columns[i].graph, spans[i].graph))
		}
	}
	if chosen {
		return reversed.on(fit(">"+line.String(), width))
	}
	return " " + line.String()
}
