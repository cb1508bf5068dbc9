package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/kerntest"
)

// published returns the host's address for the first port of a box.
func (l login) published(name string) string {
	l.t.Helper()
	return "127.0.0.1:" + l.inspect(name, "{{(index .Config.Ports 0).Host}}")
}

// echoing starts a box with the probe's servers on port 7, and waits until they listen.
func (l login) echoing(name string, flags ...string) (address string) {
	l.t.Helper()
	l.detach(name, "exec /probe echo", append(flags, l.withProbe()...)...)
	l.awaitLog(name, "ready")
	return l.published(name)
}

func dial(t *testing.T, network, address string) net.Conn {
	t.Helper()
	conn, err := net.Dial(network, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	conn.SetDeadline(time.Now().Add(30 * time.Second))
	return conn
}

// exchange sends all of a request, says that it is over, and reads to the end.
func exchange(address string, request []byte) (string, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	conn.SetDeadline(time.Now().Add(30 * time.Second))
	go func() {
		conn.Write(request)
		conn.(*net.TCPConn).CloseWrite()
	}()
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

func answers(address string) bool {
	answer, _ := exchange(address, []byte("hi"))
	return answer == "hi"+farewell
}

// farewell is what the probe says once its client has finished.
const farewell = " from 10.254.254.1"

func TestAPublishedPortCarriesAllBothWays(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		address := l.echoing("svc", "-p", "7", "--security-profile", "untrusted")
		request := make([]byte, 24<<20)
		rand.NewChaCha8([32]byte{}).Read(request)
		if answer, err := exchange(address, request); answer != string(request)+farewell || err != nil {
			t.Errorf("%d bytes came back for %d: %v", len(answer), len(request), err)
		}
		l.Kern("ps", "--format", "{{.Ports}}").Prints(address + "->7/tcp")
		l.Shell("kern ps --json | jq -c '.[0].ports[] | [.box, .protocol]'").Prints(`[7,"tcp"]`)
		l.exec("svc", "ls /sys/class/net; ulimit -n").Prints("lo", strings.TrimSpace(l.Shell("ulimit -n").Stdout))
	})
}

func TestAPortIsOnLoopbackUnlessAnAddressIsGiven(t *testing.T) {
	l := user(t)
	near := l.echoing("near", "-p", "7")
	kerntest.Equal(t, "an answer at 127.0.0.2", answers(strings.Replace(near, ".1:", ".2:", 1)), false)
	kerntest.Equal(t, "an answer at ::1", answers(strings.Replace(near, "127.0.0.1", "[::1]", 1)), true)
	// In a network of its own, so that no port is open on the host's.
	l.Shell(`unshare --user --map-current-user --keep-caps --net sh -ec 'busybox ip link set lo up
		kern box far --rootfs "$0" -d -p 0.0.0.0:7001-7002:7-8 -p [::]:7001:7 -p 0.0.0.0:7001:7/udp "$@" -- /probe echo >/dev/null
		until kern logs far | grep -q ready; do :; done
		for to in "127.0.0.2 7001" "127.0.0.1 7002" "::1 7001"; do echo $to | busybox nc $to | head -n 1; done
		bash -c "exec 3<>/dev/udp/127.0.0.2/7001; echo udp >&3; timeout 20 head -n 1 <&3"
		kern ps -f name=far --format "{{.Ports}}"; kern stop far' "$@"`, append([]string{l.rootfs("root")}, l.withProbe()...)...).
		Prints("127.0.0.2 7001", "127.0.0.1 7002", "::1 7001", "udp", "0.0.0.0:7001-7002->7-8/tcp, [::]:7001->7/tcp, 0.0.0.0:7001->7/udp", "far")
}

func TestWhatABoxKeepsOnItsLoopbackIsNotPublished(t *testing.T) {
	l := user(t)
	if _, err := exchange(l.echoing("svc", "-p", "9"), []byte("hi")); !errors.Is(err, unix.ECONNRESET) {
		t.Errorf("the client got %v, want a reset", err)
	}
	l.exec("svc", "echo inside | nc 127.0.0.1 9 | head -n 1").Prints("inside")
}

func TestUDPRepliesReachTheirOwnClients(t *testing.T) {
	l := user(t)
	address := l.echoing("svc", "-p", "7/udp")
	var clients []net.Conn
	for i := range 50 {
		clients = append(clients, dial(t, "udp", address))
		fmt.Fprint(clients[i], "client ", i)
	}
	for i, client := range clients {
		reply := make([]byte, 100)
		n, _ := client.Read(reply)
		kerntest.Equal(t, "the reply", string(reply[:n]), fmt.Sprint("client ", i))
	}
}

func TestThousandsOfConnectionsTakeNoProcessAndLeaveNoDescriptor(t *testing.T) {
	l := user(t)
	l.Shell(`ulimit -Sn 1024; kern box svc --image busybox -d -p 7 --ulimit nofile=$(ulimit -Hn) "$@" -- /probe echo`, l.withProbe()...).Exits(0)
	l.awaitLog("svc", "ready")
	address := l.published("svc")
	supervisor, _, _ := l.processes("svc")
	var clients []net.Conn
	for i := range 1500 {
		clients = append(clients, dial(t, "tcp", address))
		clients[i].Write([]byte{'x'})
		if _, err := clients[i].Read(make([]byte, 1)); err != nil {
			t.Fatal(i, err)
		}
	}
	kerntest.Equal(t, "the number of processes", len(kerntest.Descendants(supervisor)), 2)
	for i, client := range clients {
		client.(*net.TCPConn).SetLinger(i%2 - 1) // every other one resets
		client.Close()
	}
	kerntest.Eventually(t, "their sockets are closed", func() bool {
		open, _ := os.ReadDir(fmt.Sprint("/proc/", supervisor, "/fd"))
		return len(open) < 100
	})
}

func TestAPortOutlastsARestartButNotItsBox(t *testing.T) {
	l := user(t)
	address := l.echoing("svc", "-p", "7", "--restart", "always")
	flag := address + ":7"
	_, _, workload := l.processes("svc")
	syscall.Kill(workload, syscall.SIGKILL)
	l.sh("true", "-p", flag).Refuses("box svc has it")
	l.awaitInspect("svc", "{{.State.Restarts}}", "1")
	kerntest.Eventually(t, "the new run answers", func() bool { return answers(address) })
	l.Shell(`for _ in 1 2 3 4 5; do kern stop svc; kern box --image busybox -p "$1" -- true; kern start svc; done`, flag).Exits(0)
	kerntest.Eventually(t, "it answers where it did", func() bool { return answers(address) })

	l.Kern("stop", "svc").Exits(0)
	l.Kern("ps", "-a", "--format", "{{.Ports}}").Prints("")
	stranger, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer stranger.Close()
	l.Kern("start", "svc").Refuses("another program has it")
	l.sh("true", "-d", "new", "-p", flag).Refuses("another program has it")
	l.Kern("inspect", "new").Refuses("no such box")
}

func TestTheLastWordsOfABoxReachItsClient(t *testing.T) {
	l := user(t)
	box := l.Start(l.boxCommand(shell("nc -lp 7 -e head -c 3000000 /dev/zero & until netstat -lt | grep -q :7; do :; done; echo ready; wait", "once", "-p", "7")...)).Await("ready")
	client := dial(t, "tcp", l.published("once"))
	time.Sleep(300 * time.Millisecond) // in which the box can end, with most of it on the way
	n, err := io.Copy(io.Discard, client)
	kerntest.Equal(t, fmt.Sprint("the bytes before ", err), n, 3000000)
	box.Finish().Exits(0)
}

func TestBadPortsAreRefused(t *testing.T) {
	l := user(t)
	for port, cause := range map[string]string{
		"": "HOST:BOX", "http": "HOST:BOX", "70000:80": "65535", "8080:0": "65535", "90-80:90-80": "rising", "8000-8002:80": "as many",
		"8080:80/sctp": "tcp or udp", "localhost:8080:80": "in numbers", "1:2:3:4": "in numbers",
	} {
		l.sh("true", "-p", port).Refuses(cause)
	}
	l.sh("true", "-p", "80", "--net", "host").Refuses("--net host")
	inNetwork := func(flags string) kerntest.Result {
		return l.Shell(`unshare --user --map-current-user --keep-caps --net sh -c "busybox ip link set lo up; setpriv --ambient-caps=-all kern box --image busybox $1 -- true"`, flags)
	}
	inNetwork("-p 80:80").Refuses("ip_unprivileged_port_start=80")
	inNetwork("-p 10.9.9.9:8080:80").Refuses("no such address")
	inNetwork("-p 8080:80 -p 8079-8081:1-3").Refuses("port 8080", "an earlier -p")
}
