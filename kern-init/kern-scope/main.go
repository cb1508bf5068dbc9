// Command kern-scope moves a process to a delegated scope of its systemd user manager.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"

	"kern/lib/cli"
)

var command = cli.Command{
	Verb:  "scope",
	Usage: "PID",
	About: `Have your systemd user manager move a process to a new scope, in which it may make
cgroups. Other verbs run it when they start outside that manager; you need not.`,
	Examples: []string{"kern scope $$ && cat /proc/$$/cgroup"},
}

// patience is D-Bus's usual limit.
const patience = 25 * time.Second

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	pid, err := strconv.ParseUint(flags.Arg(0), 10, 31)
	if err != nil || pid == 0 || flags.NArg() != 1 {
		return command.UsageError("give the number of one process")
	}
	if err := moveToScope(uint32(pid)); err != nil {
		return fmt.Errorf("your systemd user manager made no scope: %w; see 'systemctl --user status'", err)
	}
	return nil
}

func moveToScope(pid uint32) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	manager, err := systemd.NewConnection(func() (*dbus.Conn, error) { return dial(ctx) })
	if err != nil {
		return err
	}
	defer manager.Close()
	set := func(name string, value any) systemd.Property {
		return systemd.Property{Name: name, Value: dbus.MakeVariant(value)}
	}
	done := make(chan string, 1)
	_, err = manager.StartTransientUnitContext(ctx, "kern-"+rand.Text()[:12]+".scope", "fail", []systemd.Property{
		systemd.PropDescription("kern"), systemd.PropPids(pid), set("Delegate", true),
		set("TasksMax", ^uint64(0)), set("CollectMode", "inactive-or-failed"),
	}, done)
	if err != nil {
		return err
	}
	select {
	case result := <-done:
		if result != "done" {
			return errors.New("its job ended as " + result)
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// dial uses the manager's own socket, which needs no message bus to be running.
func dial(ctx context.Context) (*dbus.Conn, error) {
	conn, err := dbus.Dial("unix:path="+dbus.EscapeBusAddressValue(os.Getenv("XDG_RUNTIME_DIR")+"/systemd/private"), dbus.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	if err := conn.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Getuid()))}); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}
