package main

import (
	"slices"

	tea "charm.land/bubbletea/v2"

	"kern/lib/boxstore"
)

const keyHelp = `  Tab, 1 to 4    go to boxes, images, volumes or profiles
  Up, Down       choose a row; also k, j, PgUp, PgDn, Home and End
  Left, Right    sort by another column; also < and >
  r              reverse the order
  /              filter the rows; Esc clears the filter
  a              hide or show stopped boxes
  Enter, l       follow the box's log
  e              open a shell in the box
  s              stop the box, after asking
  u              start a stopped box
  p              pause or unpause the box
  d              remove the box, image, volume or profile, after asking
  ?              show these keys
  q, Ctrl-C      leave`

// farthest is more rows than any list or log has.
const farthest = 1 << 24

// steps says how far down a key moves.
func steps(key string, page int) int {
	return map[string]int{
		"down": 1, "j": 1, "up": -1, "k": -1, "pgdown": page, "space": page, "pgup": -page,
		"end": farthest, "G": farthest, "home": -farthest, "g": -farthest,
	}[key]
}

func (m *model) press(press tea.KeyPressMsg) tea.Cmd {
	key := press.String()
	m.notice = ""
	switch {
	case key == "ctrl+c":
		return tea.Quit
	case key == "ctrl+z":
		return tea.Suspend
	case key == "ctrl+l":
		return tea.ClearScreen
	case m.helping:
		m.helping = false
	case m.asking != nil:
		asked := *m.asking
		if m.asking = nil; key == "y" || key == "Y" {
			return m.start(asked)
		}
	case m.filtering:
		m.pressInFilter(key, press.Text)
	case m.log != nil && (key == "q" || key == "esc"):
		m.log.close()
		m.log = nil
	case m.log != nil:
		m.log.back = max(0, m.log.back-steps(key, m.height-3))
	default:
		return m.pressInTable(key)
	}
	return nil
}

func (m *model) pressInFilter(key, text string) {
	switch typed := []rune(m.tab.filter); key {
	case "enter", "up", "down":
		m.filtering = false
	case "esc":
		m.filtering = false
		m.setFilter("")
	case "ctrl+u":
		m.setFilter("")
	case "backspace", "ctrl+h":
		m.setFilter(string(typed[:max(0, len(typed)-1)]))
	default:
		m.setFilter(m.tab.filter + text)
	}
}

func (m *model) pressInTable(key string) tea.Cmd {
	t := m.tab
	switch at := slices.Index(m.tabs, t); key {
	case "q":
		return tea.Quit
	case "?":
		m.helping = true
	case "tab":
		return m.goTo(at + 1)
	case "shift+tab":
		return m.goTo(at + len(m.tabs) - 1)
	case "1", "2", "3", "4":
		return m.goTo(int(key[0] - '1'))
	case "right", ">":
		t.sortBy(t.sortedBy + 1)
	case "left", "<":
		t.sortBy(t.sortedBy - 1)
	case "r":
		t.reversed = !t.reversed
		t.rearrange()
	case "/":
		m.filtering = true
	case "esc":
		m.setFilter("")
	case "home", "g":
		t.rearrange()
	case "a":
		if t == m.boxes {
			m.hideStopped = !m.hideStopped
			m.showBoxes()
		}
	default:
		if by := steps(key, max(1, m.height-7)); by != 0 {
			t.move(by)
		} else if chosen := t.chosen(); chosen != nil {
			return m.pressOnRow(key, chosen)
		}
	}
	return nil
}

func (m *model) goTo(tab int) tea.Cmd {
	m.tab = m.tabs[tab%len(m.tabs)]
	return m.reload()
}

func (m *model) pressOnRow(key string, r *row) tea.Cmd {
	plainly := func(question, verb string) tea.Cmd {
		return m.propose(action{question, verb + " " + r.name(), []string{verb, r.key}})
	}
	switch {
	case key == "d" || key == "delete":
		return m.propose(m.tab.remove(*r))
	case r.box == nil:
	case key == "s" && r.box.Spec.Durable():
		return plainly("Stop box "+r.name()+"?", "stop")
	case key == "s":
		return plainly("Stop box "+r.name()+"? It is not kept, so its files go too.", "stop")
	case key == "u":
		return plainly("", "start")
	case key == "p" && r.box.Status.State == boxstore.Paused:
		return plainly("", "unpause")
	case key == "p":
		return plainly("", "pause")
	case key == "e":
		return openShell(r)
	case key == "enter" || key == "l":
		var err error
		if m.log, err = followLog(r); err == nil {
			return m.log.await
		}
		m.complain(err)
	}
	return nil
}
