package mcp

import (
	"encoding/json"
	"testing"
)

// Arguments are taken only if the tool's schema allows them, and then unchanged.
func FuzzArguments(f *testing.F) {
	for _, arguments := range []string{`{"code":"1"}`, `{"code":"","language":"bash"}`, `{"code":"1","language":null}`, `{"Code":"1"}`, `{"code":1}`, `[]`, `null`} {
		f.Add([]byte(arguments))
	}
	run := tool{name: "run", parameters: []parameter{{name: "code"}, {name: "language", byDefault: "python", choices: []string{"python", "bash"}}}}
	f.Fuzz(func(t *testing.T, arguments []byte) {
		args, err := run.parse(arguments)
		if err != nil {
			return
		}
		given := map[string]any{}
		if json.Unmarshal(arguments, &given); given["language"] == nil {
			given["language"] = "python"
		}
		if len(given) != 2 || given["code"] != args["code"] || given["language"] != args["language"] || args["language"] != "python" && args["language"] != "bash" {
			t.Fatalf("%s gives %q", arguments, args)
		}
	})
}
