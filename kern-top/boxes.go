package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"kern/lib/boxspec"
	"kern/lib/boxstore"
)

// stackLabel is what kern compose puts on the boxes of a stack.
const stackLabel = "com.docker.compose.project"

func boxTable() *table {
	return &table{
		title: "Boxes", noun: "box", empty: "No boxes. Try: kern box --image host -d -- sleep 60",
		columns: []column{
			{title: "NAME", least: 12},
			{title: "STATUS", least: 8},
			{title: "HEALTH", least: 9},
			{title: "CPU", least: 5, figure: true, graph: 10},
			{title: "MEMORY", least: 5, figure: true, graph: 4 << 20},
			{title: "TASKS", least: 6, figure: true},
			{title: "PORTS", least: 7},
			{title: "IMAGE", least: 10, optional: true},
		},
		remove: func(r row) action {
			if r.box.Status.Alive() {
				return action{"Kill and remove box " + r.name() + ", with its files and log?", "remove " + r.name(), []string{"rm", "--force", r.key}}
			}
			return action{"Remove box " + r.name() + ", with its files and log?", "remove " + r.name(), []string{"rm", r.key}}
		},
	}
}

var healthStyles = map[string]style{boxstore.Healthy: green, boxstore.HealthStarting: yellow, boxstore.Unhealthy: red}

func boxRows(boxes []measuredBox, withStopped bool) (rows []row) {
	for i := range boxes {
		box := &boxes[i]
		r := row{key: box.Spec.ID, group: box.Spec.Labels[stackLabel], box: box, details: box.details}
		var health, cpu, memory, tasks, ports cell
		if box.Status.Alive() {
			health = cell{text: box.Status.Health, style: healthStyles[box.Status.Health]}
			if len(box.Spec.Ports) > 0 {
				ports = cell{text: joinPorts(box.Spec.Ports, briefPort, ","), number: float64(box.Spec.Ports[0].Host)}
			}
		} else if r.style = faint; !withStopped {
			continue
		}
		if len(box.cpu) > 0 {
			cpu = cell{text: percent(box.cpu.latest()), number: box.cpu.latest(), history: box.cpu}
		}
		if box.tasks > 0 {
			memory = cell{text: size(box.memory.latest()), number: box.memory.latest(), history: box.memory}
			tasks = cell{text: strconv.FormatInt(box.tasks, 10), number: float64(box.tasks)}
		}
		r.cells = []cell{{text: box.Name}, statusCell(&box.Status), health, cpu, memory, tasks, ports, {text: box.Spec.RootName()}}
		rows = append(rows, r)
	}
	return rows
}

func statusCell(status *boxstore.Status) cell {
	switch {
	case status.State == boxstore.Running:
		return cell{text: "up " + age(status.StartedAt), number: -float64(status.StartedAt.Unix())}
	case status.Alive():
		return cell{text: status.State, style: yellow}
	case status.ExitCode == 0 || status.StoppedByUser:
		return cell{text: "exit " + strconv.Itoa(status.ExitCode)}
	}
	return cell{text: "exit " + strconv.Itoa(status.ExitCode), style: red}
}

func joinPorts(ports []boxspec.Port, show func(boxspec.Port) string, between string) string {
	var texts []string
	for _, port := range ports {
		texts = append(texts, show(port))
	}
	return strings.Join(texts, between)
}

func briefPort(port boxspec.Port) string {
	text := strconv.Itoa(port.Host) + ":" + strconv.Itoa(port.Box)
	if port.Count > 1 {
		text += "+" + strconv.Itoa(port.Count-1)
	}
	if port.Protocol != boxspec.TCP {
		text += "/" + port.Protocol
	}
	return text
}

func (box *measuredBox) details() []string {
	spec, status := &box.Spec, &box.Status
	var facts []string
	note := func(applies bool, fact string) {
		if applies {
			facts = append(facts, fact)
		}
	}
	note(status.Fault != "" || status.Error != "", cmp.Or(status.Error, status.Fault))
	note(status.Health == boxstore.Unhealthy, "probe: "+strings.TrimSpace(status.ProbeOutput))
	note(len(spec.Ports) > 0, joinPorts(spec.Ports, boxspec.Port.String, ", "))
	note(spec.Limits.Memory > 0, "memory cap "+size(float64(spec.Limits.Memory)))
	note(status.Restarts > 0, count(status.Restarts, "restart", "restarts"))
	note(spec.Service == nil, "in the foreground")
	return []string{spec.ID + "  " + spec.RootName() + "  " + strings.Join(spec.Process.Args, " "), strings.Join(facts, " · ")}
}

// stackTitle sums up the group that rows start with.
func stackTitle(rows []row) string {
	var boxes []measuredBox
	for i := 0; i < len(rows) && rows[i].group == rows[0].group; i++ {
		boxes = append(boxes, *rows[i].box)
	}
	if rows[0].group == "" {
		return "no stack · " + totals(boxes)
	}
	return "stack " + rows[0].group + " · " + totals(boxes)
}

func totals(boxes []measuredBox) string {
	var alive int
	var cpu, memory float64
	for i := range boxes {
		if boxes[i].Status.Alive() {
			alive++
		}
		cpu, memory = cpu+boxes[i].cpu.latest(), memory+boxes[i].memory.latest()
	}
	return fmt.Sprintf("%d/%d up · %s · %s", alive, len(boxes), percent(cpu), size(memory))
}
