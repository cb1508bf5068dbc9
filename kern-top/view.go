package main

import (
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
)

const (
	detailLines     = 2
	leastForDetails = 14 // lines of the screen
)

func (m *model) View() tea.View {
	view := tea.View{AltScreen: true}
	if m.width == 0 || m.height == 0 {
		return view
	}
	foot := m.foot()
	top, room := m.tabBar(), max(0, m.height-1-len(foot))
	var body []string
	switch {
	case m.helping:
		for line := range strings.SplitSeq("\n"+keyHelp, "\n") {
			body = append(body, fit(line, m.width))
		}
	case m.log != nil:
		body = m.log.render(m.width, room)
		top = m.logBar()
	case m.height >= leastForDetails:
		body = append(filled(m.rows(room-1-detailLines), room-1-detailLines), m.details()...)
	default:
		body = m.rows(room)
	}
	view.Content = strings.Join(filled(slices.Concat([]string{top}, filled(body, room), foot), m.height), "\n")
	return view
}

// filled is exactly so many lines.
func filled(lines []string, height int) []string {
	return append(lines, make([]string, max(0, height-len(lines)))...)[:height]
}

func (m *model) tabBar() (bar string) {
	for i, tab := range m.tabs {
		if tab == m.tab {
			bar += reversed.on(fmt.Sprintf("[%d %s]", i+1, tab.title))
		} else {
			bar += fmt.Sprintf(" %d %s ", i+1, tab.title)
		}
	}
	return bar + fitRight(totals(m.latest.boxes), m.width-ansi.StringWidth(bar))
}

func (m *model) logBar() string {
	state := "following"
	if m.log.back > 0 {
		state = "scrolled back"
	} else if m.log.ended {
		state = "ended"
	}
	return reversed.on(fit("Log of "+m.log.name+" · "+state, m.width))
}

func (m *model) rows(height int) []string {
	t := m.tab
	lines := t.render(m.width, height)
	switch {
	case !t.loaded || len(t.shown) > 0:
	case t.problem != nil:
		lines = append(lines, m.folded(red, t.problem.Error())...)
	case len(t.all) > 0:
		lines = append(lines, fit("  No "+t.noun+" matches the filter. Esc clears it.", m.width))
	case t == m.boxes && len(m.latest.boxes) > 0:
		lines = append(lines, fit("  No box is running. Press a to see the stopped ones.", m.width))
	default:
		lines = append(lines, fit("  "+t.empty, m.width))
	}
	return lines
}

func (m *model) details() []string {
	t, title, texts := m.tab, "", []string(nil)
	if r := t.chosen(); r != nil {
		title, texts = fmt.Sprintf(" %d/%d %s ", t.cursor+1, len(t.shown), r.name()), r.details()
	}
	if t.filter != "" {
		title += "── filter: " + t.filter + " "
	}
	lines := []string{faint.on(ansi.Truncate(printable("──"+title)+strings.Repeat("─", m.width), m.width, ""))}
	for _, text := range filled(slices.Clone(texts), detailLines) {
		lines = append(lines, fit(text, m.width))
	}
	return lines
}

// foot is one line, or more for a question or an error, which are never cut short.
func (m *model) foot() []string {
	hint := "←→ sort  / filter  d remove  Tab next  ? keys  q quit"
	switch {
	case m.asking != nil:
		return m.folded(bold, m.asking.question+" [y/N]")
	case m.filtering:
		return []string{fit("Filter: "+m.tab.filter+"▏", m.width)}
	case m.notice != "" && m.failed:
		return m.folded(red, m.notice)
	case len(m.running) > 0:
		return []string{yellow.on(fit(strings.Join(m.running, ", ")+": under way", m.width))}
	case m.notice != "":
		return []string{fit(m.notice, m.width)}
	case m.helping:
		hint = "Any key goes back."
	case m.log != nil:
		hint = "↑↓ PgUp PgDn scroll  End follow  q back"
	case m.tab.problem != nil && len(m.tab.shown) > 0:
		return m.folded(red, m.tab.problem.Error())
	case m.tab == m.boxes:
		hint = "←→ sort  / filter  l log  e shell  s stop  d remove  Tab next  ? keys  q quit"
	}
	return []string{faint.on(fit(hint, m.width))}
}

func (m *model) folded(s style, text string) (lines []string) {
	for line := range strings.SplitSeq(ansi.Wrap(printable(text), m.width, ""), "\n") {
		lines = append(lines, s.on(fit(line, m.width)))
	}
	return lines[:min(len(lines), max(1, m.height/3))]
}
