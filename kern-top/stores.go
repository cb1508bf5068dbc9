package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"kern/lib/imagename"
	"kern/lib/imagestore"
)

// listOf makes a table's rows from the JSON array that a verb prints.
func listOf[T any](toRow func(T) row, verb ...string) func() ([]row, error) {
	return func() (rows []row, err error) {
		var items []T
		output, err := runVerb(append(verb, "--json"))
		if err == nil {
			err = json.Unmarshal(output, &items)
		}
		for _, item := range items {
			rows = append(rows, toRow(item))
		}
		return rows, err
	}
}

func lines(texts ...string) func() []string { return func() []string { return texts } }

func createdCell(created time.Time) cell {
	if created.IsZero() {
		return cell{}
	}
	return cell{text: age(created) + " ago", number: float64(created.Unix())}
}

func imageTable() *table {
	type image struct {
		imagestore.Line
		Platform, Created string
		Size              float64
		Layers            int
	}
	return &table{
		title: "Images", noun: "image", empty: "No images. 'kern pull', 'kern load' and 'kern build' add them.",
		columns: []column{
			{title: "IMAGE", least: 20}, {title: "ID", least: 12}, {title: "SIZE", least: 6, figure: true},
			{title: "CREATED", least: 10, figure: true}, {title: "PLATFORM", least: 9},
		},
		load: listOf(func(i image) row {
			short := imagestore.ShortID(i.ID)
			if name, err := imagename.Parse(i.Image); err == nil && i.Image != i.ID {
				short = name.Short()
			}
			created, _ := time.Parse(time.RFC3339, i.Created) // an image need not say
			return row{
				key:     i.Image,
				cells:   []cell{{text: short}, {text: imagestore.ShortID(i.ID)}, {text: size(i.Size), number: i.Size}, createdCell(created), {text: i.Platform}},
				details: lines(i.Image+" · "+count(i.Layers, "layer", "layers"), cmp.Or(i.Digest, i.ID)),
			}
		}, "images"),
		remove: func(r row) action {
			return action{"Remove image " + r.name() + "?", "remove " + r.name(), []string{"rmi", "--", r.key}}
		},
	}
}

func volumeTable() *table {
	type volume struct {
		Name, Mountpoint string
		Created          time.Time
		Labels           map[string]any
		Boxes            []string
	}
	return &table{
		title: "Volumes", noun: "volume", empty: "No volumes. 'kern volume create' and 'kern box -v NAME:/path' add them.",
		columns: []column{{title: "VOLUME", least: 20}, {title: "CREATED", least: 10, figure: true}, {title: "BOXES", least: 10}},
		load: listOf(func(v volume) row {
			return row{
				key:     v.Name,
				cells:   []cell{{text: v.Name}, createdCell(v.Created), {text: strings.Join(v.Boxes, ", ")}},
				details: lines(v.Mountpoint, pairs(v.Labels)),
			}
		}, "volume", "ls"),
		remove: func(r row) action {
			return action{"Remove volume " + r.name() + ", with its data?", "remove " + r.name(), []string{"volume", "rm", "--", r.key}}
		},
	}
}

func profileTable() *table {
	type profile struct {
		Token, Backend string
		Settings       map[string]any
	}
	return &table{
		title: "Profiles", noun: "profile", empty: "No profiles. 'kern config setup' and 'kern config add' add them.",
		columns: []column{{title: "PROFILE", least: 16}, {title: "BACKEND", least: 10}, {title: "SETTINGS", least: 10}},
		load: listOf(func(p profile) row {
			return row{
				key:     p.Token,
				cells:   []cell{{text: p.Token}, {text: cmp.Or(p.Backend, "(pool)")}, {text: pairs(p.Settings)}},
				details: lines(pairs(p.Settings)),
			}
		}, "config", "list"),
		remove: func(r row) action {
			return action{"Remove " + r.name() + " from the file of profiles?", "remove " + r.name(), []string{"config", "rm", "--", r.key}}
		},
	}
}

func pairs(values map[string]any) string {
	var texts []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		texts = append(texts, fmt.Sprint(key, "=", values[key]))
	}
	return strings.Join(texts, " ")
}
