package main

import (
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"
)

// reloadAfter is for the tabs that run a verb to get their rows.
const reloadAfter = 5 * time.Second

// A model is all that is on the screen.
type model struct {
	width, height int
	tabs          []*table
	tab, boxes    *table

	watcher     *watcher
	latest      snapshot
	hideStopped bool
	loadedAt    time.Time

	// At most one of these has the keyboard.
	log       *log
	asking    *action
	filtering bool
	helping   bool

	running []string // the actions under way
	notice  string   // until the next key
	failed  bool
}

// loaded is the message with a tab's rows.
type loaded struct {
	tab     *table
	rows    []row
	problem error
}

func newModel() *model {
	tabs := []*table{boxTable(), imageTable(), volumeTable(), profileTable()}
	return &model{tabs: tabs, tab: tabs[0], boxes: tabs[0]}
}

func (m *model) Init() tea.Cmd { return nil }

func (m *model) Update(message tea.Msg) (tea.Model, tea.Cmd) { return m, m.handle(message) }

func (m *model) handle(message tea.Msg) tea.Cmd {
	switch message := message.(type) {
	case tea.WindowSizeMsg:
		m.width, m.height = message.Width, message.Height
		return tea.ClearScreen // a window that has shrunk and grown back has the same size, but not the same content
	case tea.KeyPressMsg:
		return m.press(message)
	case tea.PasteMsg:
		if m.filtering {
			m.setFilter(m.tab.filter + message.Content)
		}
	case snapshot:
		m.latest = message
		if m.showBoxes(); time.Since(m.loadedAt) > reloadAfter {
			return m.reload()
		}
	case loaded:
		message.tab.set(message.rows, message.problem)
	case logChanged:
		if message.log.ended = message.ended; !message.ended {
			return message.log.await
		}
	case finished:
		if at := slices.Index(m.running, message.what); at >= 0 {
			m.running = slices.Delete(m.running, at, at+1)
			m.notice, m.failed = message.what+": done", false
		}
		m.complain(message.err)
		m.watcher.refresh()
		return m.reload()
	}
	return nil
}

func (m *model) showBoxes() { m.boxes.set(boxRows(m.latest.boxes, !m.hideStopped), m.latest.damage) }

func (m *model) complain(err error) {
	if err != nil {
		m.notice, m.failed = err.Error(), true
	}
}

func (m *model) reload() tea.Cmd {
	tab := m.tab
	if m.loadedAt = time.Now(); tab.load == nil {
		return nil
	}
	return func() tea.Msg {
		rows, problem := tab.load()
		return loaded{tab, rows, problem}
	}
}

// propose asks first if the action has a question. It holds on to its subject, whatever the list does meanwhile.
func (m *model) propose(a action) tea.Cmd {
	if a.question != "" {
		m.asking = &a
		return nil
	}
	return m.start(a)
}

func (m *model) start(a action) tea.Cmd {
	m.running = append(m.running, a.what)
	return a.run
}

func (m *model) setFilter(text string) {
	m.tab.filter = text
	m.tab.rearrange()
}
