package main

import (
	"testing"

	"kern/lib/kerntest"
)

func TestKeysReachTheBox(t *testing.T) {
	l := user(t).stack(`
		services:
			app:
				image: busybox
				user: "1234:99"
				group_add: ["77"]
				working_dir: /tmp
				hostname: inner
				init: true
				tty: true
				read_only: true
				environment: {PLAIN: "a b", LINES: "1\n2", FROM_SHELL: , DOLLAR: "$$x"}
				env_file: [app.env, {path: absent.env, required: false}]
				ulimits: {nofile: {soft: 100, hard: 200}}
				sysctls: {net.core.somaxconn: 77}
				shm_size: 3m
				dns: [203.0.113.53]
				dns_search: corp.test
				extra_hosts: ["far=203.0.113.9"]
				labels: {tier: back}
				security_opt: ["no-new-privileges:true"]
				tmpfs: ["/scratch:mode=1777"]
				volumes: ["./new/folder:/made", "./app.env:/etc/app.env:ro", {type: tmpfs, target: /small, tmpfs: {size: 1m}}]
				secrets: [token, {source: key, target: /etc/key, uid: "1234", mode: 0400}]
				configs: [{source: inline, target: /etc/inline}]
				deploy: {resources: {limits: {memory: 64m, pids: 50}}}
				restart: on-failure:3
			root: {image: busybox, cap_drop: [ALL], cap_add: [NET_ADMIN], devices: ["/dev/zero:/dev/blank"]}
		secrets: {token: {environment: TOKEN}, key: {file: key}}
		configs: {inline: {content: "for ${TOKEN}"}}`).write("app.env", "FILED='x y'\nPLAIN=lost").write("key", "k3y")
	l.Shell(`TOKEN=t0ken FROM_SHELL=shell c up >/dev/null
		inside app 'id -u; id -G; pwd; hostname; echo "$PLAIN|$FILED|$FROM_SHELL|$DOLLAR|$LINES"; ulimit -Sn; ulimit -Hn; cat /proc/sys/net/core/somaxconn
			df -k /dev/shm /small | awk "NR > 1 {print \$2}"; grep -c "far$" /etc/hosts; grep search /etc/resolv.conf; grep NoNewPrivs /proc/self/status | cut -f2
			touch /scratch/f; touch /tmp/f 2>/dev/null || echo read-only; cat /run/secrets/token; echo; cat /etc/key /etc/inline; echo; stat -c "%u %a" /etc/key'
		inside root 'grep -E "CapEff|NoNewPrivs" /proc/self/status | cut -f2; head -c 3 /dev/blank | wc -c'; ls new
		kern inspect shop-app-1 | jq -c '.[0].config | [.init, .process.terminal, .dns, .labels.tier, .limits.memory, .limits.tasks, .service.restart]'`).
		Prints("1234", "99 77", "/tmp", "inner", "a b|x y|shell|$x|1", "2", "100", "200", "77", "3072", "1024", "1", "search corp.test", "1",
			"read-only", "t0ken", "k3y", "for t0ken", "1234 400", "0000000000001000", "0", "3", "folder",
			`[true,true,["203.0.113.53"],"back",67108864,50,{"policy":"on-failure","limit":3}]`)
}

func TestEachBoxKeepsTheSecretItWasMadeWith(t *testing.T) {
	user(t).stack("services: {app: {image: busybox, secrets: [key]}}\nsecrets: {key: {environment: KEY}}").
		Shell(`show() { inside app 'cat /run/secrets/key; echo'; }
			KEY=user c up >/dev/null; KEY=admin c run app cat /run/secrets/key; echo; c restart >/dev/null; show
			KEY=new c up; show; cat .local/share/kern/stacks/shop/secret-*`).Prints("admin", "user", "shop-app-1 recreated", "new", "new")
}

func TestAnIncludedFileHasItsOwnVariables(t *testing.T) {
	user(t).stack("include: [part/compose.yaml]").write("part/.env", "KEY=inner").
		write("part/compose.yaml", "services: {app: {image: busybox, secrets: [key]}}\nsecrets: {key: {environment: KEY}}").
		compose("run", "app", "cat", "/run/secrets/key").Prints("inner")
}

func TestYourOwnUIDWritesToYourFiles(t *testing.T) {
	user(t).stack(`
		services:
			db: {image: busybox}
			own: {image: busybox, user: "${ME}", volumes: ["./w:/w"], network_mode: "service:db"}
			mixed: {image: busybox, user: "${ME}", volumes: ["./w:/w", "data:/data"]}
			other: {image: busybox, user: "1234", volumes: ["./w:/w"], userns_mode: keep-id}
		volumes: {data: {}}`).
		Shell(`export ME=$(id -u):$(id -g); c up >/dev/null; inside own 'touch /w/own'; inside other 'touch /w/other'; fails inside mixed 'touch /w/mixed'; stat -c '%n %U' w/*`).
		Prints("w/other kerntest", "w/own kerntest").Says("service mixed: user:", "keep-id")
}

func TestEntrypointAndCommand(t *testing.T) {
	l := user(t).stack(`
		services:
			a: {image: greeter}
			b: {image: greeter, command: [mine, "two words"]}
			c: {image: greeter, entrypoint: "echo -n"}
			d: {image: greeter, entrypoint: [echo, own], command: -- both}
			e: {image: greeter, entrypoint: []}
			f: {image: greeter, entrypoint: "", command: echo bare}`)
	l.Load("greeter", map[string]any{"Entrypoint": []string{"echo", "entry"}, "Cmd": []string{"echo", "cmd"}}, kerntest.Busybox(t))
	l.Shell(`c up >/dev/null; c logs -f >/dev/null; c logs`).Prints("a-1 | entry echo cmd", "b-1 | entry mine two words", "d-1 | own -- both", "e-1 | cmd", "f-1 | bare")
}

func TestWhatCannotBeHonouredIsNamedFirst(t *testing.T) {
	l := user(t)
	with := func(keys string) login {
		return l.stack("services: {fine: {image: busybox}, app: {image: busybox, " + keys + "}}")
	}
	for keys, phrase := range map[string]string{
		`volumes: ["/var/run/docker.sock:/s"]`: "volumes: /var/run/docker.sock belongs to Docker's daemon",
		`volumes: ["v:/v:ro"]`:                 "volumes: v:/v reads as a path on a drive",
		`runtime: nvidia`:                      "runtime:",
		`privileged: true`:                     "privileged:",
		`pid: host`:                            "pid:",
		`logging: {driver: syslog}`:            "logging.driver:",
		`network_mode: bridge, links: [fine]`:  "links:",
		`cap_add: [NOPE]`:                      "cap_add:",
		`ports: ["7000:80"], scale: 2`:         "ports:",
		`x-kern-profiles: [heavy]`:             "x-kern-profiles:",
	} {
		with(keys).compose("config").Shows().Refuses("service app: " + phrase)
		l.compose("up").Shows().Refuses("service app: " + phrase)
	}
	for keys, phrase := range map[string]string{
		`ports: ["80:80"]`:                "ip_unprivileged_port_start",
		`volumes: ["./absent.conf:/c"]`:   "absent.conf does not exist; create the file",
		`env_file: absent.env`:            "absent.env does not exist",
		`build: absent`:                   "build.context:",
		`devices: [/dev/absent]`:          "devices:",
		`x-kern-profiles: ["vcpu:heavy"]`: "kern config setup",
	} {
		with(keys).compose("config", "-q").Prints().Says("note: service app: ", phrase)
		l.compose("up").Shows().Refuses("kern: service app: ", phrase)
	}
	l.Shell(`kern ps -aq; kern pod ls -q; ls`).Prints("compose.yaml")
	with(`cpu_shares: 5, healthcheck: {interval: 1s}`).compose("up").Exits(0).Says("note: service app: cpu_shares:", "nothing is probed")
}

func TestBuild(t *testing.T) {
	l := user(t).stack(`
		services:
			app:
				build: {context: app, args: {PATH: "${WORD}"}, secrets: [token], additional_contexts: {base: "service:base"}}
				image: app:1
			twin: {image: "app:1", environment: {PASSWORD: "${WORD}"}, healthcheck: {test: "true ${WORD}"}}
			base: {build: {dockerfile_inline: "FROM busybox\nRUN echo base >/from"}, scale: 0}
		secrets: {token: {environment: WORD}}`).
		write("app/Dockerfile", "FROM base\nARG PATH\nRUN --mount=type=secret,id=token /bin/cat /from /run/secrets/token >/built").write(".env", "WORD=hunter2")
	l.compose("build", "-q", "app").Prints()
	l.Shell(`up --quiet-pull; inside twin 'cat /built'; echo; up --build --quiet-pull`).
		Prints("shop-app-1 started", "shop-twin-1 started", "base", "hunter2", "shop-app-1 running", "shop-twin-1 running")
	l.Shell(`c stop >/dev/null; echo 'RUN ["/bin/sh", "-c", "echo broken >&2; exit 1"]' >>app/Dockerfile; c up --build -d`).Shows().Refuses("broken", "service app: the build has failed")
	l.compose("build").Refuses("service app: the build has failed")
	l.compose("ps", "-q").Prints()
}

func TestValuesStayOffCommandLines(t *testing.T) {
	user(t).stack(`
		services:
			app:
				build: {dockerfile_inline: "FROM busybox\nARG KEY\nENV BUILT=$$KEY", args: {KEY: "${WORD}"}, secrets: [token]}
				command: sh -c 'echo $$PASSWORD $$BUILT; cat /run/secrets/token'
				environment: {PASSWORD: "${WORD}"}
				secrets: [token]
		secrets: {token: {environment: WORD}}`).write(".env", "WORD=hunter2").
		asRoot(`strace -u kerntest -f -s 9999 -e trace=execve -o trace sh -c 'kern compose up --attach; echo; kern compose run app' >out 2>&1`,
			`grep -o hunter2 out | wc -l; grep -q kern-build trace; grep -c kern-box.*--args trace; fails grep hunter2 trace`).Prints("6", "2")
}

func TestPull(t *testing.T) {
	l := user(t)
	registry := kerntest.StartRegistry(t)
	push := func(name, version string) string {
		return registry.Push(kerntest.Image{Name: name, Config: map[string]any{"Cmd": []string{"sleep", version}}, Layers: []kerntest.Layer{kerntest.Busybox(t)}})
	}
	l.stack("services: {a: {image: " + push("a", "1000") + "}, b: {image: " + push("b", "1001") + "}, c: {build: {dockerfile_inline: FROM busybox}}}")
	l.compose("up", "--pull", "never").Refuses("service a", "never to pull")
	l.Shell(`up`).Prints("shop-a-1 started", "shop-b-1 started", "shop-c-1 started")
	push("a", "1002")
	l.Shell(`up | grep -c running; c pull; up | grep recreated`).Prints("3", "shop-a-1 recreated").Says("service c: its image is built")
	push("b", "1003")
	l.Shell(`up --pull always | grep recreated`).Prints("shop-b-1 recreated")
	l.stack("services: {a: {image: "+registry.Host+"/absent}}").compose("up").Refuses("absent", "service a")
}
