// Command kern-stats shows what boxes are using.
package main

import (
	"fmt"
	"math"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"kern/kern-box/internal/control"
	"kern/kern-box/internal/format"
	"kern/kern-box/internal/verb"
	"kern/lib/boxstore"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:     "stats",
	Usage:    "[flags] [BOX...]",
	About:    "Show the CPU, memory, tasks and traffic of the named boxes, or of all running ones, every second.",
	Examples: []string{"kern stats", "kern stats --no-stream db", "kern stats --json | jq '.[].memory_bytes'"},
}

// CPU use is the difference between two samples. The first two are closer, so that something shows soon.
const (
	firstInterval = 250 * time.Millisecond
	interval      = time.Second
)

type row struct {
	ID              string  `json:"id"`
	Name            string  `json:"name"`
	CPUPercent      float64 `json:"cpu_percent"`
	CPUSeconds      float64 `json:"cpu_seconds"`
	MemoryBytes     int64   `json:"memory_bytes"`
	MemoryLimit     int64   `json:"memory_limit_bytes"`
	Tasks           int64   `json:"tasks"`
	NetInBytes      int64   `json:"net_in_bytes"`
	NetOutBytes     int64   `json:"net_out_bytes"`
	BlockReadBytes  int64   `json:"block_read_bytes"`
	BlockWriteBytes int64   `json:"block_write_bytes"`

	at time.Time
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	once := flags.Bool("no-stream", false, "print one table and exit")
	asJSON := flags.Bool("json", false, "print one JSON array and exit")
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	before, err := sample(flags.Args(), nil)
	if err != nil {
		return err
	}
	for pause := firstInterval; ; pause = interval {
		if len(before) > 0 || pause == interval {
			time.Sleep(pause)
		}
		rows, err := sample(flags.Args(), before)
		if err != nil {
			return err
		} else if *asJSON {
			return format.JSON(rows, "")
		}
		if !*once && term.IsTerminal(unix.Stdout) {
			fmt.Print("\x1b[H\x1b[2J")
		}
		if err := printTable(rows); err != nil || *once {
			return err
		}
		before = rows
	}
}

func sample(refs []string, before []row) (rows []row, err error) {
	named := len(refs) > 0
	if !named {
		if refs, err = verb.Names(func(box *boxstore.Box) bool { return box.Status.HasWorkload() }); err != nil {
			return nil, err
		}
	}
	earlier := map[string]row{}
	for _, r := range before {
		earlier[r.ID] = r
	}
	for _, ref := range refs {
		r, err := measure(ref)
		if err != nil && named {
			return nil, err
		} else if err != nil { // it has ended since it was listed
			continue
		}
		if last, seen := earlier[r.ID]; seen {
			r.CPUPercent = math.Round(max(0, r.CPUSeconds-last.CPUSeconds)/r.at.Sub(last.at).Seconds()*1000) / 10
		}
		rows = append(rows, r)
	}
	return rows, nil
}

func measure(ref string) (row, error) {
	box, err := verb.Find(ref)
	if err != nil {
		return row{}, err
	}
	defer box.Close()
	a, err := control.Activity(box)
	return row{
		ID: box.Spec.ID, Name: box.Name, CPUSeconds: a.CPU.Seconds(), MemoryBytes: a.Memory, MemoryLimit: box.Spec.Limits.Memory, Tasks: a.Tasks,
		NetInBytes: a.NetIn, NetOutBytes: a.NetOut, BlockReadBytes: a.BlockRead, BlockWriteBytes: a.BlockWrite, at: time.Now(),
	}, err
}

func printTable(rows []row) error {
	size := func(bytes int64) string { return units.BytesSize(float64(bytes)) }
	table := [][]string{{"NAME", "CPU", "MEMORY", "TASKS", "NET IN / OUT", "BLOCK READ / WRITE"}}
	for _, r := range rows {
		memory := size(r.MemoryBytes)
		if r.MemoryLimit != 0 {
			memory += " / " + size(r.MemoryLimit)
		}
		table = append(table, []string{
			r.Name, fmt.Sprintf("%.1f%%", r.CPUPercent), memory, fmt.Sprint(r.Tasks),
			size(r.NetInBytes) + " / " + size(r.NetOutBytes), size(r.BlockReadBytes) + " / " + size(r.BlockWriteBytes),
		})
	}
	return format.Table(table)
}
