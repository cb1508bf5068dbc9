package settings

import (
	"encoding/json"
	"strings"
	"testing"
)

// What a variable can set, an option could too; and no profile can be taken for a flag.
func FuzzSettings(f *testing.F) {
	for _, value := range []string{"0", "64", "1.5", "NaN", "Inf", "1e99", "vcpu:a, vgpio:b", "--privileged", "a.test,*.b.test:443", "on"} {
		f.Add(value, `{"timeout_s":1e-9,"mounts":[{"source":".","target":"/w"}],"env":{"A":"1"}}`)
	}
	f.Add("", `{"profiles":["vcpu:a\n"],"memory_mb":-1}`)
	f.Fuzz(func(t *testing.T, value, options string) {
		for _, name := range []string{"MEMORY_MB", "WORKSPACE_MAX_MB", "TMPFS_MB", "PREWARM", "TIMEOUT", "PROFILES", "EGRESS_ALLOW", "QUIET"} {
			t.Setenv(prefix+name, strings.ReplaceAll(value, "\x00", ""))
		}
		s := FromEnv()
		if encoded, err := json.Marshal(s); err != nil || new(Settings).Apply(encoded) != nil {
			t.Fatalf("%q gives %+v", value, s)
		}
		if s.Apply([]byte(options)) == nil && (Seconds(s.TimeoutS) <= 0 || s.MemoryMB<<20 < 0 || s.WorkspaceMaxMB<<20 < 0 ||
			strings.Contains(" "+strings.Join(s.Profiles, " "), " -")) {
			t.Fatalf("%q gives %+v", options, s)
		}
	})
}
