package main

import (
	"testing"

	"kern/lib/kerntest"
)

func release(t *testing.T, text string) kerntest.Image {
	return kerntest.Image{Name: "alpine:latest", Layers: []kerntest.Layer{kerntest.Busybox(t), {kerntest.Regular("etc/os-release", text+"\n", 0o644)}}}
}

func TestPullPolicies(t *testing.T) {
	l := user(t)
	registry := kerntest.StartRegistry(t)
	name := registry.Push(release(t, "first"))
	show := func(flags ...string) kerntest.Result {
		return l.sh("cat /etc/os-release", append(flags, "--image", name)...)
	}
	show("--pull", "never").Refuses("kern pull")
	show().Prints("first")
	registry.Push(release(t, "second"))
	show().Prints("first").Quietly()
	show("--pull", "always").Prints("second")
	show("--pull", "never").Prints("second")
	l.sh("true", "--image", name+"-absent").Refuses("absent")
}

func TestTheImageComesFromAPipe(t *testing.T) {
	l := user(t)
	name := kerntest.StartRegistry(t).Push(release(t, "piped"))
	l.Shell(`kern-pull "$1" | kern-box dev -- cat /etc/os-release`, name).Prints("piped")
	l.Shell(`{ kern-pull "$1"; echo the rest; } | kern-box -i -- cat`, name).Prints("the rest")
	l.Shell(`kern-box dev -- true </dev/null`).Refuses("no root")
	l.Shell(`kern-box dev -- true <<<hello`).Refuses(`"hello"`)
	l.Shell(`kern-box dev -- true </dev/zero`).Refuses("names no image")
	l.StartOnTerminal(l.Command("kern-box", "dev", "--", "true"), 24, 80).Await("no root").Finish().Exits(125)

	shell := l.StartOnTerminal(l.Command("sh", "-c", "kern-pull "+name+" | kern-box dev -it -- sh"), 24, 80).Await("/ # ")
	shell.Type("cat /etc/os-release\r").Await("piped").Type("exit 6\r").Finish().Exits(6)
}
