// Command interleave times commands in turn, so that drift in the machine's
// speed touches all alike, and compares each with the first.
//
//	interleave [flags] LABEL [-prepare SCRIPT] COMMAND... [';' LABEL [-prepare SCRIPT] COMMAND...]...
//
// A SCRIPT is run by the shell, untimed, before each measurement of its command.
package main

import (
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"
)

var (
	rounds = flag.Int("rounds", 300, "times to measure each command")
	warmup = flag.Int("warmup", 10, "rounds to run first and leave out")
	burst  = flag.Int("burst", 1, "runs in a row to average in each round")
	repeat = flag.Bool("repeat", false, "run each command untimed first, so that the timed run follows one of its own")
	pause  = flag.Duration("pause", 5*time.Millisecond, "rest before each round, so that no command pays for another's teardown")
)

type subject struct {
	label   string
	prepare string
	args    []string
	times   []time.Duration
	peakRSS int64
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	subjects := parseSubjects(flag.Args())
	if *rounds < 1 || len(subjects) == 0 {
		log.Fatal("interleave: give at least one round and one command")
	}
	order := rand.New(rand.NewPCG(1, 1))
	for round := -*warmup; round < *rounds; round++ {
		for _, i := range order.Perm(len(subjects)) {
			if *repeat {
				subjects[i].measure()
			}
			if took := subjects[i].measure(); round >= 0 {
				subjects[i].times = append(subjects[i].times, took)
			}
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\tmedian\tp90\tratio\tpeak memory")
	for _, s := range subjects {
		fmt.Fprintf(table, "%s\t%.2f ms\t%.2f ms\t%.2f\t%d MB\n", s.label, s.percentile(50), s.percentile(90),
			s.percentile(50)/subjects[0].percentile(50), s.peakRSS*1024/1e6)
	}
	table.Flush()
}

func parseSubjects(words []string) (subjects []*subject) {
	for len(words) > 0 {
		end := slices.Index(append(slices.Clip(words), ";"), ";")
		if end < 2 {
			log.Fatal("interleave: each command needs a label and a program")
		}
		s := &subject{label: words[0], args: words[1:end]}
		if len(s.args) > 2 && s.args[0] == "-prepare" {
			s.prepare, s.args = s.args[1], s.args[2:]
		}
		path, err := exec.LookPath(s.args[0])
		if err != nil {
			log.Fatal(err)
		}
		s.args[0], subjects = path, append(subjects, s)
		words = words[min(end+1, len(words)):]
	}
	return subjects
}

func (s *subject) measure() time.Duration {
	if s.prepare != "" {
		if output, err := exec.Command("sh", "-ec", s.prepare).CombinedOutput(); err != nil {
			log.Fatalf("interleave: preparing %s: %v\n%s", s.label, err, output)
		}
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		log.Fatal(err)
	}
	defer null.Close()
	attr := &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{null.Fd(), null.Fd(), os.Stderr.Fd()}}
	time.Sleep(*pause)
	start := time.Now()
	for range *burst {
		var status syscall.WaitStatus
		var usage syscall.Rusage
		pid, err := syscall.ForkExec(s.args[0], s.args, attr)
		if err == nil {
			_, err = syscall.Wait4(pid, &status, 0, &usage)
		}
		if err != nil || status != 0 {
			log.Fatalf("interleave: %s failed: exit code %d, %v", s.label, status.ExitStatus(), err)
		}
		s.peakRSS = max(s.peakRSS, usage.Maxrss)
	}
	return time.Since(start) / time.Duration(*burst)
}

func (s *subject) percentile(p int) (milliseconds float64) {
	slices.Sort(s.times)
	return s.times[len(s.times)*p/100].Seconds() * 1000
}
