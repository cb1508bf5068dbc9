// Command kern-gc reclaims the disk space that nothing uses.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/docker/go-units"

	"kern/lib/boxstore"
	"kern/lib/cgroup"
	"kern/lib/cli"
	"kern/lib/idmap"
	"kern/lib/imagestore"
	"kern/lib/userns"
)

var command = cli.Command{
	Verb:  "gc",
	Usage: "[--json]",
	About: `Delete what killed commands and boxes left behind, the layers that no image needs
and the cached steps that no build has used for 30 days, and say what that freed.
Volumes, stopped boxes and images are never touched.`,
	Examples: []string{"kern gc", "kern gc --json | jq .freed_bytes"},
}

// stepLifetime is how long a step of a build stays cached without being used.
const stepLifetime = 30 * 24 * time.Hour

type report struct {
	Boxes      int   `json:"boxes"`
	BoxBytes   int64 `json:"box_bytes"`
	ImageBytes int64 `json:"image_bytes"`
	FreedBytes int64 `json:"freed_bytes"`
	Cgroups    int   `json:"cgroups"`
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	asJSON := flags.Bool("json", false, "print a JSON object")
	if err := command.Parse(flags, args); err != nil {
		return err
	} else if flags.NArg() > 0 {
		return command.UsageError("gc takes no arguments")
	}
	return userns.Run(idmap.Owner{}, func(userns.Space) error {
		boxes, err := boxstore.Open()
		if err != nil {
			return err
		}
		var r report
		var sweepErr, imagesErr error
		tidyErr := boxes.Tidy()
		r.Boxes, r.BoxBytes, sweepErr = boxes.Sweep()
		r.Cgroups = cgroup.Sweep()
		r.ImageBytes, imagesErr = sweepImages(imagestore.Open(boxes.State))
		if r.FreedBytes = r.BoxBytes + r.ImageBytes; *asJSON {
			err = json.NewEncoder(os.Stdout).Encode(r)
		} else {
			size := func(bytes int64) string { return units.BytesSize(float64(bytes)) }
			_, err = fmt.Printf("Freed %s: %s of boxes that had ended (%d), and %s of unused layers and unfinished pulls.\n",
				size(r.FreedBytes), size(r.BoxBytes), r.Boxes, size(r.ImageBytes))
		}
		return cmp.Or(tidyErr, sweepErr, imagesErr, err)
	})
}

func sweepImages(images imagestore.Store) (freed int64, err error) {
	images.ReleaseReserve()
	writer, err := images.Write(func(err error) { cli.Notice("%v", err) })
	if err != nil {
		return 0, err
	}
	err = cmp.Or(writer.ForgetSteps(time.Now().Add(-stepLifetime)), writer.Sweep(), writer.Close())
	return writer.Freed(), err
}
