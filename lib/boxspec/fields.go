package boxspec

import (
	"encoding/csv"
	"errors"
	"strings"
)

// EachField reads KEY[=VALUE],... as Docker's --mount does: it is one record of CSV, so a field with a comma is quoted.
func EachField(text string, take func(key, value string) error) error {
	if strings.Contains(strings.TrimSuffix(text, "\r\n"), "\r\n") { // CSV would drop the CR, and so name another file
		return errors.New("a field cannot hold a CRLF line end; rename the file")
	}
	records, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil || len(records) != 1 {
		return errors.New(`write KEY=VALUE,..., with "quotes" around the whole of a field that has a comma`)
	}
	for _, field := range records[0] {
		key, value, _ := strings.Cut(field, "=")
		if err := take(strings.ToLower(strings.TrimSpace(key)), value); err != nil {
			return err
		}
	}
	return nil
}

// JoinFields writes each KEY[=VALUE] as --mount and --secret read them.
func JoinFields(fields ...string) string {
	var text strings.Builder
	_ = csv.NewWriter(&text).WriteAll([][]string{fields}) // to memory
	return strings.TrimSuffix(text.String(), "\n")
}
