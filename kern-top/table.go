package main

import (
	"cmp"
	"slices"
	"strings"
)

type column struct {
	title    string
	least    int     // width
	figure   bool    // it has a fixed width, is aligned to the right, and sorts the largest first
	graph    float64 // if it has one, the lowest value that reaches the top
	optional bool    // it is left out on a narrow screen
}

type cell struct {
	text    string
	number  float64 // which sorts before the text
	history history
	style   style
}

type row struct {
	key     string // what a verb is told
	group   string
	cells   []cell // the first is the name
	style   style
	details func() []string
	box     *measuredBox
}

func (r *row) name() string { return r.cells[0].text }

// matches looks for each word anywhere but in the figures, which keep changing.
func (r *row) matches(columns []column, words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool {
		for i, c := range r.cells {
			if !columns[i].figure && strings.Contains(strings.ToLower(c.text), word) {
				return false
			}
		}
		return !strings.Contains(strings.ToLower(r.group), word)
	})
}

// A table is the state of one tab.
type table struct {
	title, noun string
	columns     []column
	empty       string                  // what to do about having no rows
	load        func() ([]row, error)   // nil for boxes, which the watcher sends
	remove      func(chosen row) action // which the user must confirm

	all, shown []row
	loaded     bool
	problem    error
	filter     string
	sortedBy   int
	reversed   bool

	cursor int
	pinned string // the key of the row that the cursor stays with; with none, it stays at the top
	scroll int
}

func (t *table) set(rows []row, problem error) {
	t.all, t.problem, t.loaded = rows, problem, true
	t.arrange()
}

// arrange filters and sorts. The rows of a group stay together, where its first row belongs.
func (t *table) arrange() {
	words := strings.Fields(strings.ToLower(t.filter))
	t.shown = slices.DeleteFunc(slices.Clone(t.all), func(r row) bool { return !r.matches(t.columns, words) })
	slices.SortFunc(t.shown, func(a, b row) int { return cmp.Or(t.compare(&a, &b), strings.Compare(a.name(), b.name())) })
	place := map[string]int{}
	for i, r := range slices.Backward(t.shown) {
		place[r.group] = i
	}
	if len(place) > 1 {
		slices.SortStableFunc(t.shown, func(a, b row) int { return place[a.group] - place[b.group] })
	}
	if at := slices.IndexFunc(t.shown, func(r row) bool { return r.key == t.pinned }); at >= 0 {
		t.cursor = at
	} else if t.pinned != "" {
		t.move(0)
	}
}

func (t *table) compare(a, b *row) (order int) {
	x, y := &a.cells[t.sortedBy], &b.cells[t.sortedBy]
	if (x.text == "") != (y.text == "") {
		return strings.Compare(y.text, x.text) // blanks go last, either way
	}
	if order = cmp.Or(cmp.Compare(x.number, y.number), strings.Compare(x.text, y.text)); t.columns[t.sortedBy].figure != t.reversed {
		return -order
	}
	return order
}

func (t *table) move(by int) {
	t.cursor, t.pinned = max(0, min(t.cursor+by, len(t.shown)-1)), ""
	if len(t.shown) > 0 {
		t.pinned = t.shown[t.cursor].key
	}
}

// rearrange goes back to the top, as after a change of the order or the filter.
func (t *table) rearrange() {
	t.cursor, t.pinned = 0, ""
	t.arrange()
}

func (t *table) sortBy(column int) {
	t.sortedBy, t.reversed = (column+len(t.columns))%len(t.columns), false
	t.rearrange()
}

func (t *table) sortByTitle(title string) bool {
	column := slices.IndexFunc(t.columns, func(c column) bool { return strings.EqualFold(c.title, title) })
	if column >= 0 {
		t.sortBy(column)
	}
	return column >= 0
}

// chosen returns the row under the cursor, if there is one.
func (t *table) chosen() *row {
	if t.cursor >= len(t.shown) {
		return nil
	}
	return &t.shown[t.cursor]
}
