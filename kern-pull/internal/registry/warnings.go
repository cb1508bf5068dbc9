package registry

import (
	"io"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"

	"kern/lib/cli"
)

// showOnlyWarnings silences the log of containers/image, but for the Warning headers of registries, which reach kern in no other way.
var showOnlyWarnings = sync.OnceFunc(func() {
	logrus.SetOutput(io.Discard)
	logrus.AddHook(new(warnings))
})

type warnings struct{ shown sync.Map }

func (*warnings) Levels() []logrus.Level { return []logrus.Level{logrus.WarnLevel} }

func (w *warnings) Fire(entry *logrus.Entry) error {
	if _, quoted, ok := strings.Cut(entry.Message, `"): `); ok && strings.HasPrefix(entry.Message, "Warning from registry") {
		if _, again := w.shown.LoadOrStore(quoted, nil); !again {
			cli.Notice("the registry warns: %.500s", quoted)
		}
	}
	return nil
}
