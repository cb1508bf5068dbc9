// Package memo does the work for each key once, however many ask.
package memo

import "sync"

// Of holds results of one type. Its zero value is ready.
type Of[V any] struct{ results sync.Map }

// Do returns what the first work for this key has returned.
func (m *Of[V]) Do(key string, work func() (V, error)) (V, error) {
	result, _ := m.results.LoadOrStore(key, sync.OnceValues(work))
	return result.(func() (V, error))()
}
