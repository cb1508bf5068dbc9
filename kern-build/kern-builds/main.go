// Command kern-builds lists past builds, and clears their cache.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/docker/go-units"

	"kern/kern-build/internal/cachemount"
	"kern/kern-build/internal/history"
	"kern/lib/cli"
	"kern/lib/idmap"
	"kern/lib/imagename"
	"kern/lib/imagestore"
	"kern/lib/state"
	"kern/lib/userns"
)

var command = cli.Command{
	Verb:  "builds",
	Usage: "[prune] [--json]",
	About: `List the last 200 builds, the latest first. With prune, delete the cached steps and
the folders of RUN --mount=type=cache, and say what that freed. No image is touched.`,
	Examples: []string{"kern builds", "kern builds --json | jq -r '.[0].error'", "kern builds prune"},
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	asJSON := flags.Bool("json", false, "print JSON")
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	dir, err := state.Open()
	switch {
	case err != nil:
		return err
	case flags.NArg() == 0:
		return list(dir, *asJSON)
	case flags.NArg() > 1 || flags.Arg(0) != "prune":
		return command.UsageError("the only action is prune; to make an image, use 'kern build'")
	}
	return userns.Run(idmap.Owner{}, func(userns.Space) error { return prune(dir, *asJSON) })
}

func list(dir state.Dir, asJSON bool) error {
	builds, err := history.List(dir)
	if err != nil {
		return err
	} else if asJSON {
		return json.NewEncoder(os.Stdout).Encode(builds)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "BUILD ID\tNAMES\tIMAGE ID\tSTATUS\tSTARTED\tTOOK\tCACHED\tCONTEXT")
	for _, b := range builds {
		for i, full := range b.Names {
			if name, err := imagename.Parse(full); err == nil {
				b.Names[i] = name.Short()
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s ago\t%.1fs\t%d/%d\t%s\n", b.ID, cmp.Or(strings.Join(b.Names, ","), "-"), cmp.Or(imagestore.ShortID(b.ImageID), "-"),
			b.Status, units.HumanDuration(time.Since(b.Started)), b.Seconds, b.Cached, b.Steps, cli.Printable(cmp.Or(b.Context, "-")))
	}
	return table.Flush()
}

func prune(dir state.Dir, asJSON bool) error {
	store := imagestore.Open(dir)
	store.ReleaseReserve()
	writer, err := store.Write(func(err error) { cli.Notice("%v", err) })
	if err != nil {
		return err
	}
	if err := cmp.Or(writer.ForgetSteps(time.Now().Add(time.Hour)), cachemount.Prune(dir, writer), writer.Sweep(), writer.Close()); err != nil {
		return err
	} else if asJSON {
		return json.NewEncoder(os.Stdout).Encode(map[string]int64{"freed_bytes": writer.Freed()})
	}
	_, err = fmt.Printf("Freed %s.\n", units.BytesSize(float64(writer.Freed())))
	return err
}
