// Command kern-net is the network of a pod, or of one box: its bridges, its DNS
// and its way out. It stays in the host's network, and dials there for its boxes.
package main

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxnet"
	"kern/lib/cli"
	"kern/lib/step"
)

var command = cli.Command{
	Verb:  "net",
	Usage: "POD",
	About: `Be the network of a pod, or of a box with --net nat, for as long as it has a box.
kern box starts it; you need not.`,
	Examples: []string{"kern box --image alpine --net nat -- wget -qO- example.org"},
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	var record boxnet.Pod
	if json.Unmarshal([]byte(flags.Arg(0)), &record) != nil || len(record.Networks) == 0 {
		return errors.New("kern-net is started by 'kern box', not by hand")
	}
	// A host that shuts down signals every process, and the boxes need their network to stop in good order.
	signal.Ignore(unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	step.RaiseFileLimit()
	p, err := newPod(record)
	if err != nil {
		return err
	}
	if record.Name == "" {
		p.serve(boxnet.SocketFD)
		return nil
	}
	var mu sync.Mutex
	served := 0
	for {
		client, _, err := unix.Accept4(boxnet.SocketFD, unix.SOCK_CLOEXEC)
		if err == unix.EINTR || err == unix.ECONNABORTED {
			continue
		} else if err == unix.EMFILE || err == unix.ENFILE { // one member's connections must not end them all
			time.Sleep(100 * time.Millisecond)
			continue
		} else if err != nil {
			return os.NewSyscallError("accept", err)
		}
		mu.Lock()
		served++
		mu.Unlock()
		go func() {
			p.serve(client)
			mu.Lock()
			if served--; served == 0 { // a box that is just connecting starts another
				os.Exit(0)
			}
			mu.Unlock()
		}()
	}
}

// serve keeps a box on the network until it hangs up.
func (p *pod) serve(fd int) {
	file := os.NewFile(uintptr(fd), "box")
	conn, err := net.FileConn(file)
	if file.Close(); err != nil {
		return
	}
	defer conn.Close()
	message, control := make([]byte, boxnet.MaxMessage), make([]byte, unix.CmsgSpace(4))
	n, controlSize, _, _, _ := conn.(*net.UnixConn).ReadMsgUnix(message, control)
	namespace := boxnet.Rights(control[:max(0, controlSize)])
	var request boxnet.Request
	if json.Unmarshal(message[:max(0, n)], &request) != nil { // the box has failed to start
		return
	} else if p.commons != nil {
		p.lodge(request, conn.(*net.UnixConn))
		return
	} else if len(namespace) != 1 {
		return
	}
	m, err := p.join(request, namespace[0], conn)
	if unix.Close(namespace[0]); err != nil {
		_ = json.NewEncoder(conn).Encode(boxnet.Answer{Error: err.Error()}) // it may have gone
		return
	}
	defer p.leave(m)
	if json.NewEncoder(conn).Encode(m.answer()) == nil {
		m.answerQuestions(conn)
	}
}
