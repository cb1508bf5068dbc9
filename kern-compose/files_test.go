package main

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"kern/lib/kerntest"
)

func TestConfigIsDockerComposes(t *testing.T) {
	t.Parallel()
	docker := kerntest.Tools(t, "compose", "docker-compose") + "/docker-compose"
	l := as(t, kerntest.User)
	l.Env = append(l.Env, "COMPOSE_PROJECT_NAME=", "FROM_SHELL=shell")
	l.write("My App/docker-compose.yml", `
		include: [parts/cache.yaml]
		services:
			web:
				extends: {file: base.yaml, service: base}
				ports: ["8080:80", "7000-7001:70-71/udp"]
				environment: [FROM_SHELL, "TAG=${TAG:-none}", "PRICE=$$5"]
				env_file: web.env
				volumes: ["./src:/src:ro", "data:/data"]
				depends_on: [cache]
				secrets: [hidden]
			debug: {image: busybox, profiles: [debug]}
		secrets: {hidden: {environment: FROM_SHELL}}
		volumes: {data: {}, unused: {}}`).
		write("My App/docker-compose.override.yml", `services: {web: {ports: !override ["9090:80"], command: "sh -c 'a b'"}}`).
		write("My App/ci.yml", "name: ci-${TAG}\nservices: {web: {labels: [a=b]}}").
		write("My App/base.yaml", `services: {base: {image: "busybox:${TAG}", healthcheck: {test: "true", interval: 90s}}}`).
		write("My App/parts/cache.yaml", `services: {cache: {build: ., volumes: ["./conf:/conf"]}}`).
		write("My App/.env", "TAG=1").write("My App/other.env", "TAG=2").write("My App/web.env", "FILED=${TAG}").write("My App/src/f", "")
	for _, args := range []string{"", "--profile debug", "-p named", "--env-file ../other.env", "-f ../docker-compose.yml -f ../ci.yml"} {
		var ours, theirs any
		for target, program := range map[*any]string{&ours: "kern compose", &theirs: docker} {
			if err := json.Unmarshal([]byte(l.Shell(`cd "My App/src"; $1 $2 config --format json`, program, args).Exits(0).Stdout), target); err != nil {
				t.Fatal(err)
			}
		}
		if !reflect.DeepEqual(ours, theirs) {
			t.Errorf("with %q kern has\n%v\nand Docker Compose\n%v", args, ours, theirs)
		}
	}
	l.Shell(`cd "My App"; c config >../whole.yaml; c config --services; c config --volumes; c config --profiles; c config --images; c - config <../whole.yaml | cmp - ../whole.yaml`).
		Prints("cache", "web", "data", "debug", "myapp-cache", "busybox:1")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	l := user(t)
	for name, text := range map[string]string{
		"compose.yaml": "services:\n  app:\n    image: busybox\n    environment: {OUT: \"${W}\"}\n    command: |\n      sh -c 'echo \"[$$OUT]\"'\n",
		"stack.toml":   "[box.app]\nimage = \"busybox\"\nenv = { OUT = \"${W}\" }\ncommand = ['sh', '-c', '''\necho \"[$OUT]\"\n''']\n",
	} {
		for _, save := range []func(string) string{strings.Clone, func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }} {
			l.WriteFile(name, save(text), 0o644)
			l.WriteFile(".env", save("W=\"two words\" # why\n"), 0o644)
			l.compose(name, "run", "app").Prints("[two words]").Quietly()
		}
	}
}

func TestBadFiles(t *testing.T) {
	l := user(t)
	l.Env = append(l.Env, "COMPOSE_PROJECT_NAME=")
	l.compose("up").Refuses("there is no compose.yaml")
	l.compose("absent.yaml", "up").Refuses("absent.yaml", "no such file")
	l.compose("dwon").Refuses("did you mean 'kern compose down'?")
	l.compose("kill").Refuses("use 'kern kill'")
	l.compose("-p", "../x", "down").Refuses("cannot name a stack")
	bomb := "x-0: &a0 [a, a, a, a, a, a, a, a, a, a]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	for text, phrase := range map[string]string{
		"services:\n\ta: {}": "line 2 is indented with a tab",
		"name: Магазин\nservices: {a: {image: busybox}}": "cannot name a stack",
		"services:\n  a: b: c":                                            "line 2",
		"services: {a: {image: busybox, prots: []}}":                      "prots",
		"services: {a: {image: busybox, depends_on: [a]}}":                "cycle",
		"services: {a: {image: '${NEEDED:?set it}'}}":                     "set it",
		"services: {a: {image: busybox, environment: {A: \"\\0\"}}}":      "NUL",
		"services: {a: {image: busybox}}\n#" + strings.Repeat("x", 1<<20): "limit of 1 MiB",
		"services: {a: {image: busybox}}\n" + bomb:                        "alias",
		"services: {a: {image: x}}\nx-a: " + strings.Repeat("[", 100_000): "depth",
	} {
		l.WriteFile("compose.yaml", text, 0o644)
		l.compose("up").Shows().Refuses(phrase)
	}
	for text, phrase := range map[string]string{
		"[box.a]\nimage = 'busybox'\nprots = ['80']": `did you mean "ports"?`,
		"[box.a]\nimage = 'busybox'\ninit = 'yes'":   "[box.a]: init: write true or false",
		"[box.a]\nnetworks = ['edge/default']":       "external = true",
		"[boxes.a]\nimage = 'busybox'":               "[box.NAME]",
		"[box.a]\nimage = busybox":                   "line 2",
	} {
		l.write("stack.toml", text).compose("stack.toml", "up").Shows().Refuses("stack.toml", phrase)
	}
}

func TestIncludedFilesHaveTheSizeLimit(t *testing.T) {
	l := user(t)
	const base = "services: {base: {image: busybox}}\n"
	l.write("sub/.env", "INNER=base").write("sub/includes.yaml", "include: ['deep/${INNER}.yaml']")
	l.write("sub/extends.yaml", "services: {mid: {extends: {file: deep/base.yaml, service: base}}}")
	l.write("elsewhere/moved.yaml", "include: [deep/base.yaml]")
	for _, text := range []string{
		"include: [sub/deep/base.yaml]",
		"include: [{path: [sub/extends.yaml, '${UNSET:-sub}/deep/base.yaml']}]",
		"include: [sub/includes.yaml]",
		"include: [sub/extends.yaml]",
		"include: [{path: elsewhere/moved.yaml, project_directory: sub}]",
		"services: {a: {extends: {file: sub/deep/base.yaml, service: base}}}",
		"services: {a: {extends: {file: sub/extends.yaml, service: mid}}}",
	} {
		l.stack(text).WriteFile("sub/deep/base.yaml", base+strings.Repeat("#", 1<<20-len(base)), 0o644)
		l.compose("config").Exits(0)
		l.WriteFile("sub/deep/base.yaml", base+strings.Repeat("#", 1<<20), 0o644)
		l.compose("config").Refuses("sub/deep/base.yaml", "limit of 1 MiB")
	}
	l.Shell("mkfifo pipe").Exits(0)
	l.stack("include: [pipe]").compose("config").Refuses("regular file")
	l.write("sub/.env", strings.Repeat("#", 1<<20)).stack("include: [sub/includes.yaml]").compose("config").Refuses(".env", "limit of 1 MiB")
	l.stack("include: [compose.yaml]").compose("config").Refuses("cycle")
}

func TestTOMLAndProfiles(t *testing.T) {
	l := user(t).write("kern-compose.toml", `
		[box.db]
		image = "busybox"
		command = ["sh", "-c", "echo $ROWS >/data/i; exec httpd -f -h /data"]
		env = ["ROWS=rows"]
		volumes = ["data:/data"]
		memory = "64m"
		health_cmd = "wget -qO- localhost/i"
		health-interval = 0.05
		health_retries = 200
		ports = ["8080:80"]

		[box.web]
		image = "busybox"
		depends_on = { db = "healthy" }
		profiles = ["vcpu:light"]`).
		write("other.yaml", `services: {web: {image: busybox, x-kern-profiles: ["vcpu:light"]}}`).
		write(".config/kern/kern.toml", "[[vcpu]]\nname = \"light\"\nnice = 7")
	l.Shell(`niceness() { inside web 'cut -d" " -f19 /proc/1/stat'; }
		c up; inside web 'wget -qO- db/i'; get 127.0.0.1:8080/i; niceness; kern inspect shop-db-1 | jq '.[0].config.limits.memory'
		c config >as.yaml; c as.yaml up | grep -c running; c kern-compose.toml down -v | wc -l
		c other.yaml up; niceness; sed -i s/7/9/ .config/kern/kern.toml; c other.yaml up; niceness`).
		Prints("shop-db-1 started on 127.0.0.1:8080->80/tcp", "shop-web-1 started", "rows", "rows", "7", "67108864", "2", "3",
			"shop-web-1 started", "7", "shop-web-1 recreated", "9")
}

func TestUnitNamesWhatItWillLack(t *testing.T) {
	l := user(t).stack(`services: {web: {image: busybox, environment: {KEY: "${KEY}"}}}`)
	l.Shell(`KEY=hunter2 c systemd >unit; fails grep hunter2 unit`).Prints().Says("KEY from your shell")
	l.Shell(`mkdir '100% $x'; cp compose.yaml 1*; cd 1*; c systemd | grep ^ExecStart | grep -cF '/100%% $x/compose.yaml" up --'`).Prints("1")
	l.Shell(`KEY=1 c - systemd <compose.yaml`).Refuses("a unit needs files that stay")
}
