// Command kern-pod manages pods.
package main

import (
	"fmt"
	"strings"

	"kern/kern-box/internal/format"
	"kern/kern-box/internal/verb"
	"kern/lib/boxnet"
	"kern/lib/boxspec"
	"kern/lib/cli"
	"kern/lib/state"
)

var command = cli.Command{
	Verb:  "pod",
	Usage: "create|ls|rm [flags] [NAME...]",
	About: `Manage pods: networks on which boxes find each other by name.

  create [--no-outbound] [--shared-net] [--network NAME[,internal][,subnet=RANGE]]... NAME
  ls [-q] [--json]
  rm NAME...                          remove pods that no box belongs to`,
	Examples: []string{
		"kern pod create shop && kern box db --pod shop --image postgres -d",
		"kern pod create shop --network front --network back,internal",
		"kern pod ls",
	},
}

func main() { cli.Main(run) }

func run(args []string) error {
	actions := verb.Actions{"create": create, "ls": list, "list": list, "rm": remove, "remove": remove}
	return actions.Run(command, "create, ls or rm", args)
}

func create(dir state.Dir, args []string) error {
	flags := command.Flags()
	closed := flags.Bool("no-outbound", false, "make every network internal")
	shared := flags.Bool("shared-net", false, "give its boxes one network namespace, which needs no bridge")
	texts := flags.StringArray("network", nil, "have the network `NAME[,internal][,subnet=RANGE]` (default: one)")
	if err := command.Parse(flags, args); err != nil {
		return err
	} else if flags.NArg() != 1 {
		return command.UsageError("give one name")
	} else if err := boxspec.CheckName(flags.Arg(0), boxspec.MaxBoxName); err != nil {
		return err
	}
	if *shared && len(*texts) > 1 {
		return command.UsageError("a pod with --shared-net has one network")
	}
	var networks []boxnet.Network
	for _, text := range *texts {
		network, err := boxnet.ParseNetwork(text)
		if err != nil {
			return err
		}
		networks = append(networks, network)
	}
	others, _ := boxnet.List(dir) // no box can join a damaged one
	pod, err := boxnet.NewPod(flags.Arg(0), networks, others...)
	if err != nil {
		return err
	}
	pod.Shared = *shared
	for i := range pod.Networks {
		pod.Networks[i].Internal = pod.Networks[i].Internal || *closed
	}
	if err = boxnet.Create(dir, pod); err == nil {
		_, err = fmt.Println(pod.Name)
	}
	return err
}

// members has the names of each pod's boxes, stopped ones too.
func members() (map[string][]string, error) {
	boxes, err := verb.List()
	byPod := map[string][]string{}
	for _, box := range boxes {
		for _, pod := range box.Spec.Net.Pods() {
			byPod[pod] = append(byPod[pod], box.Name)
		}
	}
	return byPod, err
}

func list(dir state.Dir, args []string) error {
	flags := command.Flags()
	quiet := flags.BoolP("quiet", "q", false, "print only the names")
	asJSON := flags.Bool("json", false, "print a JSON array")
	if err := command.Parse(flags, args); err != nil {
		return err
	} else if flags.NArg() > 0 || *quiet && *asJSON {
		return command.UsageError("ls takes no name, and only one of -q and --json")
	}
	pods, damage := boxnet.List(dir)
	cli.Report(damage)
	boxes, err := members()
	if err != nil {
		return err
	}
	type row struct {
		boxnet.Pod
		Boxes []string `json:"boxes"`
	}
	var rows []row
	table := [][]string{{"NAME", "NETWORKS", "BOXES"}}
	for _, pod := range pods {
		var networks []string
		for _, network := range pod.Networks {
			if networks = append(networks, network.Name); network.Internal {
				networks[len(networks)-1] += " (internal)"
			}
		}
		rows = append(rows, row{pod, append([]string{}, boxes[pod.Name]...)})
		table = append(table, []string{pod.Name, strings.Join(networks, ", "), strings.Join(boxes[pod.Name], ", ")})
	}
	if *asJSON {
		return format.JSON(rows, "")
	} else if *quiet {
		table = nil
		for _, pod := range pods {
			table = append(table, []string{pod.Name})
		}
	}
	return format.Table(table)
}

func remove(dir state.Dir, args []string) error {
	flags := command.Flags()
	if err := command.Parse(flags, args); err != nil {
		return err
	} else if flags.NArg() == 0 {
		return command.UsageError("name at least one pod")
	}
	boxes, err := members()
	if err != nil {
		return err
	}
	var failures verb.Failures
	for _, name := range flags.Args() {
		if names := boxes[name]; name != "" && len(names) > 0 {
			failures.Add(fmt.Errorf("pod %s still has the boxes %s; remove them first, with 'kern rm -f'", name, strings.Join(names, ", ")))
		} else if !failures.Add(boxnet.Remove(dir, name)) {
			fmt.Println(name)
		}
	}
	return failures.Err
}
