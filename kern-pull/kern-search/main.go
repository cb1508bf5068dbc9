// kern-search looks for repositories in a registry.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"kern/kern-pull/internal/credential"
	"kern/kern-pull/internal/registry"
	"kern/lib/cli"
	"kern/lib/imagename"
)

var command = cli.Command{
	Verb:  "search",
	Usage: "[flags] [REGISTRY/]TERM",
	About: "Look for repositories in a registry, by default Docker Hub. REGISTRY/ alone lists its catalogue.",
	Examples: []string{
		"kern search --filter is-official=true postgres",
		"kern search registry.example.com/team",
		"kern search --json localhost:5000/ | jq -r '.[].name'",
	},
}

const (
	maxServed        = 100 // by Docker Hub, for one search
	descriptionWidth = 45
)

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	limit := flags.Int("limit", 25, "show at most `N` repositories")
	filters := flags.StringArrayP("filter", "f", nil, "keep those that match `KEY=VALUE`: stars=N for at least N, or is-official=true|false")
	whole := flags.Bool("no-trunc", false, "show whole descriptions")
	asJSON := flags.Bool("json", false, "print a JSON array")
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	if flags.NArg() != 1 {
		return command.UsageError("give one term")
	} else if *limit < 1 {
		return command.UsageError("--limit must be at least 1")
	}
	host, term, err := parseTerm(flags.Arg(0))
	if err != nil {
		return err
	}
	drops, err := parseFilters(*filters)
	if err != nil {
		return err
	}
	login, err := credential.Find(host)
	if err != nil {
		return err
	}
	asked := *limit
	if len(drops) > 0 {
		asked = max(asked, maxServed)
	}
	hits, err := registry.Search(context.Background(), host, term, asked, login)
	if err != nil {
		return fmt.Errorf("searching %s: %w", host, err)
	}
	for _, drop := range drops {
		hits = slices.DeleteFunc(hits, drop)
	}
	hits = hits[:min(len(hits), *limit)]
	if host != credential.Hub {
		for i := range hits {
			hits[i].Name = host + "/" + hits[i].Name // as pull takes it
		}
	}
	if *asJSON {
		return json.NewEncoder(os.Stdout).Encode(hits)
	}
	return printTable(hits, *whole)
}

func parseTerm(text string) (host, term string, err error) {
	host, term = credential.Hub, text
	if strings.Contains(text, "://") {
		return "", "", command.UsageError("give REGISTRY/TERM, not a URL")
	} else if first, rest, ok := strings.Cut(text, "/"); ok && imagename.NamesRegistry(first) {
		if host, err = credential.ParseRegistry(first); err != nil {
			return "", "", err
		}
		term = rest
	} else if _, port, _ := strings.Cut(text, ":"); port != "" {
		// Either is private enough not to be sent to Docker Hub by mistake.
		return "", "", command.UsageError("%q holds a colon: end a registry with /, and leave out a tag", text)
	}
	if term == "" && host == credential.Hub {
		return "", "", command.UsageError("Docker Hub has no catalogue, so give a term")
	}
	return host, term, nil
}

// parseFilters returns, for each filter, what reports that a hit fails it.
func parseFilters(texts []string) (drops []func(registry.Hit) bool, err error) {
	for _, text := range texts {
		key, value, _ := strings.Cut(text, "=")
		if stars, err := strconv.Atoi(value); key == "stars" && err == nil {
			drops = append(drops, func(hit registry.Hit) bool { return hit.Stars < stars })
		} else if official, err := strconv.ParseBool(value); key == "is-official" && err == nil {
			drops = append(drops, func(hit registry.Hit) bool { return hit.Official != official })
		} else {
			return nil, command.UsageError("--filter %s: write stars=N, is-official=true or is-official=false", text)
		}
	}
	return drops, nil
}

func printTable(hits []registry.Hit, whole bool) error {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NAME\tDESCRIPTION\tSTARS\tOFFICIAL")
	for _, hit := range hits {
		description := []rune(strings.Join(strings.Fields(hit.Description), " "))
		if len(description) > descriptionWidth && !whole {
			description = append(description[:descriptionWidth-1], '…')
		}
		official := "no"
		if hit.Official {
			official = "yes"
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\n", cli.Printable(hit.Name), cli.Printable(string(description)), hit.Stars, official)
	}
	table.Flush()
	_, err := fmt.Print(out.String())
	return err
}
