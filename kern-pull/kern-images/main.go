// kern-images lists the images in the store.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/docker/go-units"

	"kern/kern-pull/internal/progress"
	"kern/lib/cli"
	"kern/lib/imagename"
	"kern/lib/imagestore"
	"kern/lib/state"
)

var command = cli.Command{
	Verb:  "images",
	Usage: "[flags] [REPOSITORY[:TAG]]",
	About: "List the stored images, newest first, with one row for each name.",
	Examples: []string{
		"kern images",
		"kern images -q python",
		"kern images -f dangling=true",
		"kern images --json | jq -r '.[].image'",
	},
}

const none = "<none>"

// A row is one name of an image, or an image that has none.
type row struct {
	imagestore.Line
	Platform string `json:"platform"`
	Created  string `json:"created"`
	Size     int64  `json:"size"`
	Layers   int    `json:"layers"`

	name imagename.Name
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	quiet := flags.BoolP("quiet", "q", false, "print only ids")
	asJSON := flags.Bool("json", false, "print a JSON array")
	filters := flags.StringArrayP("filter", "f", nil, "with `dangling=true` keep only the images without a name, and with false the others")
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	if flags.NArg() > 1 {
		return command.UsageError("give at most one repository")
	}
	if *quiet && *asJSON {
		return command.UsageError("choose either --quiet or --json")
	}
	rows, err := list()
	for _, text := range *filters {
		key, value, _ := strings.Cut(text, "=")
		dangling, err := strconv.ParseBool(value)
		if key != "dangling" || err != nil {
			return command.UsageError("--filter %s: write dangling=true or dangling=false", text)
		}
		rows = slices.DeleteFunc(rows, func(r row) bool { return (r.Image == r.ID) != dangling })
	}
	if err == nil && flags.NArg() == 1 {
		rows, err = filter(rows, flags.Arg(0))
	}
	switch {
	case err != nil:
		return err
	case *asJSON:
		return json.NewEncoder(os.Stdout).Encode(rows)
	case *quiet:
		return printIDs(rows)
	}
	return printTable(rows)
}

func list() ([]row, error) {
	dir, err := state.Open()
	if err != nil {
		return nil, err
	}
	store := imagestore.Open(dir)
	images, err := store.Images()
	if err != nil {
		return nil, err
	}
	names, err := store.Names()
	if err != nil {
		return nil, err
	}
	namesOf := map[string][]imagestore.Line{}
	for _, line := range names {
		namesOf[line.ID] = append(namesOf[line.ID], line)
	}
	rows := []row{}
	for _, image := range images {
		r := row{Line: imagestore.Line{Image: image.ID, ID: image.ID}, Platform: image.Platform, Created: image.Created, Layers: len(image.Layers)}
		for _, layer := range image.Layers {
			r.Size += layer.DiffSize
		}
		if namesOf[image.ID] == nil {
			rows = append(rows, r)
		}
		for _, r.Line = range namesOf[image.ID] {
			if r.name, err = imagename.Parse(r.Image); err != nil {
				return nil, err
			}
			rows = append(rows, r)
		}
	}
	slices.SortFunc(rows, func(a, b row) int { return cmp.Or(cmp.Compare(b.Created, a.Created), cmp.Compare(a.Image, b.Image)) })
	return rows, nil
}

// filter keeps every tag of a repository unless text names one.
func filter(rows []row, text string) ([]row, error) {
	want, err := imagename.Parse(text)
	anyTag := want.Digest == "" && !strings.HasSuffix(text, ":"+want.Tag)
	return slices.DeleteFunc(rows, func(r row) bool {
		sameVersion := anyTag || r.name == want || want.Digest != "" && r.Digest == want.Digest
		return r.name.Repository() != want.Repository() || !sameVersion
	}), err
}

func printIDs(rows []row) error {
	var out strings.Builder
	printed := map[string]bool{}
	for _, r := range rows {
		if !printed[r.ID] {
			fmt.Fprintln(&out, imagestore.ShortID(r.ID))
		}
		printed[r.ID] = true
	}
	_, err := fmt.Print(out.String())
	return err
}

func printTable(rows []row) error {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "REPOSITORY\tTAG\tIMAGE ID\tCREATED\tSIZE\tPLATFORM")
	for _, r := range rows {
		repository, age := none, "-"
		if r.Image != r.ID {
			repository = r.name.ShortRepository()
		}
		if created, err := time.Parse(time.RFC3339, r.Created); err == nil {
			age = units.HumanDuration(time.Since(created)) + " ago"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n",
			repository, cmp.Or(r.name.Tag, none), imagestore.ShortID(r.ID), age, progress.Size(r.Size), cli.Printable(r.Platform))
	}
	table.Flush()
	_, err := fmt.Print(out.String())
	return err
}
