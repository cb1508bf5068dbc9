package boundaries

import (
	"fmt"
	"strings"
	"testing"

	kt "kern/lib/kerntest"
)

// TestOversizedInputIsRefused has, for each stated limit, an input within it as the control.
func TestOversizedInputIsRefused(t *testing.T) {
	t.Parallel()
	s := newStage(t, kt.Available()[0])
	text := func(size int) string { return strings.Repeat("x", size) }
	tool := func(call toolCall) (refusal string) {
		reply := s.tools(call)[0]
		return map[bool]string{true: reply.text}[reply.failed]
	}
	verb := func(result kt.Result) (refusal string) {
		if result.Code == 0 {
			return ""
		}
		return result.Exits(125).Stderr
	}
	s.Env = append(s.Env, "KERN_MCP_WORKSPACE_MAX_MB=8")
	for _, limit := range []struct {
		message      string
		within, over int
		try          func(size int) (refusal string)
	}{
		{"127", 127, 128, func(n int) string { return verb(s.load(make([]kt.Layer, n)...)) }},
		{"255 folders deep", 254, 256, func(n int) string { return verb(s.load(kt.Layer{kt.Regular(strings.Repeat("a/", n)+"x", "", 0o644)})) }},
		{"4 MiB", 3 << 20, 4 << 20, func(n int) string {
			return verb(s.feed(kt.Archive(t, kt.Image{Config: map[string]any{"Labels": map[string]string{"a": text(n)}}, Layers: []kt.Layer{{}}}).Tar(t), "load"))
		}},
		{"100000", 1000, 100_000, func(n int) string {
			archive := kt.Archive(t, kt.Image{Layers: []kt.Layer{{}}})
			for i := range n {
				archive = append(archive, kt.Symlink(fmt.Sprint(i), "x"))
			}
			return verb(s.feed(archive.Tar(t), "load"))
		}},
		{"limit of 4 MiB", 3 << 10, 4 << 10, func(n int) string { return verb(s.build(strings.Repeat("#"+text(1023)+"\n", n))) }},
		{"limit of 10000", 100, 10_000, func(n int) string { return verb(s.build(strings.Repeat("ENV A=1\n", n))) }},
		{"limit of 4 MiB", 10, 60, func(n int) string { return verb(s.build("ENV A=aa\n" + strings.Repeat("ENV A=$A$A\n", n))) }},
		{"1 MiB", 1 << 20, 1<<20 + 1, func(n int) string {
			return verb(s.box([]string{"--secret", s.WriteFile("secret", text(n), 0o600)}, "start"))
		}},
		{"8 MiB", 1 << 20, 8 << 20, func(n int) string { return tool(cell("#" + text(n))) }},
		{"cap of 8 MiB", 1 << 20, 10 << 20, func(n int) string {
			return tool(toolCall{"write_file", map[string]string{"path": "large", "content": text(n)}})
		}},
		{"workspace_full", 2, 20, func(n int) string {
			return tool(cell(fmt.Sprintf("for n in $(seq %d); do head -c 1048576 /dev/zero >$n; done; sleep %d", n, n-2)))
		}},
	} {
		if refusal := limit.try(limit.within); refusal != "" {
			t.Errorf("%s: a size of %d is refused: %s", limit.message, limit.within, refusal)
		}
		if refusal := limit.try(limit.over); !strings.Contains(refusal, limit.message) {
			t.Errorf("a size of %d is not refused with %q: %.500s", limit.over, limit.message, refusal)
		}
	}
}
