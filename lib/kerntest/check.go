package kerntest

import (
	"encoding/json"
	"testing"
)

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal ends the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s:\ngot  %v\nwant %v", what, got, want)
	}
}

// Decode reads JSON, or ends the test.
func Decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	Must(t, json.Unmarshal([]byte(text), &value))
	return value
}
