package main

import "testing"

// serving has each service serve its host name at /i, on port 7000.
const serving = `
	x-serving: &serving
		image: busybox
		command: sh -c 'hostname >/tmp/i; exec httpd -f -p 7000 -h /tmp'
		healthcheck: {test: "wget -qO- localhost:7000/i", interval: 30ms, retries: 500}`

// reach prints, for each host, what a service gets from there.
const reach = `reach() { from=$1; shift; for to; do inside $from "timeout 1 wget -qO- $to:7000/i 2>/dev/null || echo -"; done | xargs; }
	`

func TestTwoServicesOnOnePort(t *testing.T) {
	user(t).stack(serving+`
	services:
		red: {<<: *serving, hostname: r, ports: ["127.0.0.1:17001:7000"]}
		blue: {<<: *serving, hostname: b, ports: ["127.0.0.1:17002:7000"], expose: [7000]}`).
		Shell(reach+`pages() { get 127.0.0.1:17001/i; get 127.0.0.1:17002/i; }
			c up --wait >/dev/null; pages; reach red blue red
			sed -i 's/17001/X/; s/17002/17001/; s/X/17002/' compose.yaml; c up --wait >/dev/null; pages
			sed -i 's/, ports: [^]]*]//' compose.yaml; c up --wait >/dev/null; reach blue red shop-red-1; fails busybox wget -q 127.0.0.1:17001/i`).
		Prints("r", "b", "b r", "b", "r", "r r")
}

func TestNetworksSeparate(t *testing.T) {
	l := user(t).stack(serving+`
	services:
		proxy: {<<: *serving, hostname: p, networks: [front], extra_hosts: ["outside:203.0.113.1", "home:host-gateway"]}
		app: {<<: *serving, hostname: a, networks: [front, back], links: ["db:linked"]}
		db: {<<: *serving, hostname: d, networks: {back: {ipv4_address: 172.28.0.5, aliases: [store]}}}
		sidecar: {image: busybox, network_mode: "service:db", depends_on: [db]}
		alone: {image: busybox, network_mode: none}
		hosted: {image: busybox, network_mode: host}
	networks:
		front: {}
		back: {internal: "${INTERNAL:-true}", ipam: {config: [{subnet: 172.28.0.0/24}]}}`).write("www/i", "host")
	root := l.Command("busybox", "ip", "address", "add", "203.0.113.1/32", "dev", "lo")
	root.SysProcAttr.Credential = nil
	l.Run(root).Exits(0)
	l.Start(l.Command("busybox", "httpd", "-f", "-p", "7000", "-h", "www"))
	l.Shell(reach+`get 127.0.0.1:7000/i; c up --wait >/dev/null
		reach proxy app db store 172.28.0.5 outside home; reach app proxy db store linked 172.28.0.5; reach db linked app proxy 203.0.113.1
		reach sidecar localhost app; reach alone app 203.0.113.1; reach hosted 127.0.0.1`).
		Prints("host", "a - - - host host", "p d d d d", "- a - -", "d a", "- -", "host")
	l.Shell(reach+`c restart db >/dev/null; soon inside sidecar 'wget -qO- localhost:7000/i'
		INTERNAL=false c up --wait db | sort; reach db 203.0.113.1 app; INTERNAL=false up sidecar; reach sidecar localhost`).
		Prints("d", "shop-app-1 started", "shop-db-1 started", "shop-proxy-1 started", "host a", "shop-db-1 running", "shop-sidecar-1 restarted", "d")
}

func TestExternalNetworks(t *testing.T) {
	l := user(t).stack(serving+`
	services: {db: {<<: *serving, hostname: d}}
	networks: {default: {name: common}}`).
		write("guest.yaml", "services: {web: {image: busybox}}\nnetworks: {default: {name: common, external: \"${EXTERNAL:-true}\"}}")
	l.compose("-p", "guest", "guest.yaml", "up").Refuses("the external network common does not exist")
	l.Shell(`c up --wait >/dev/null; EXTERNAL=false c -p guest guest.yaml up`).Refuses("pod shop has the network common already")
	l.Shell(`c -p guest guest.yaml up; c -p guest exec web wget -qO- db:7000/i; c down; c -p guest guest.yaml down; c down; kern pod ls -q`).
		Prints("guest-web-1 started", "d", "shop-db-1 removed", "guest-web-1 removed").Says("pod shop stays")
	l.Shell(`kern pod create common; c -p guest guest.yaml up; c -p guest guest.yaml down; kern pod ls -q`).Prints("common", "guest-web-1 started", "guest-web-1 removed", "common")
	l.Shell(`kern pod rm common; kern pod create shop; c up`).Refuses("a pod shop that is not this stack's")
}

func TestAReverseProxyForTwoStacks(t *testing.T) {
	l := user(t).stack(serving+`
	services: {proxy: {<<: *serving, hostname: p}, db: {<<: *serving, hostname: wrong}}
	networks: {default: {name: edge}}`).write("site.yaml", serving+`
	services:
		web: {<<: *serving, hostname: "w$N", networks: {edge: {aliases: ["site$N"]}, private: }, external_links: ["shop-proxy-1:gate"]}
		db: {<<: *serving, hostname: "d$N", networks: [private]}
	networks: {edge: {external: true}, private: {internal: "${INTERNAL}"}}`)
	l.Shell(reach+`c up --wait >/dev/null; N=1 INTERNAL=true c -p one site.yaml up --wait >/dev/null; N=2 INTERNAL=false c -p two site.yaml up --wait >/dev/null
		reach proxy site1 site2 d1 $(c -p two exec db hostname -i)
		for stack in one two; do export COMPOSE_PROJECT_NAME=$stack; reach web db proxy gate; inside web 'ip route | grep -c default'; reach db web proxy; done
		c -p shop down >/dev/null; reach web site1; c -p one down >/dev/null; c -p two down >/dev/null; c -p shop down; kern pod ls -q`).
		Prints("w1 w2 - -", "d1 p p", "1", "w1 -", "d2 p p", "1", "w2 -", "w1").Says("pod shop stays")
}

func TestALinkHoldsForItsServiceAlone(t *testing.T) {
	user(t).stack(serving+`
	services:
		db: {<<: *serving, hostname: live}
		scratch: {<<: *serving, hostname: test}
		app: {image: busybox}
		tests: {image: busybox, links: ["scratch:db"]}`).
		Shell(`c up --wait >/dev/null; for service in app tests; do inside $service 'nslookup -type=a db. | grep -c ^Name; wget -qO- db:7000/i'; done`).
		Prints("1", "live", "1", "test")
}

func TestTwoFilesOfOneStackKeepTheirNetworks(t *testing.T) {
	user(t).stack("services: {a: {image: busybox, volumes: [/data]}}").
		write("more.yaml", "services: {b: {image: busybox, networks: [own], volumes: [/data]}}\nnetworks: {own: {}}").
		Shell(`up; up -f more.yaml; up; c more.yaml down -v | wc -l; c ps --services; kern volume ls -q | wc -l`).
		Prints("shop-a-1 started", "shop-a-1 started", "shop-b-1 started", "shop-a-1 running", "2", "a", "1")
}

func TestATakenPortStopsNothing(t *testing.T) {
	l := user(t).stack(`services: {a: {image: busybox}, web: {image: busybox, ports: ["${PORT:-7000}:80"]}}`)
	l.Shell(`kern box holder --image busybox -d -p 7001:80 >/dev/null; c up >/dev/null; PORT=7001 c up`).Refuses("service web: ports", "7001", "holder")
	l.Shell(`up`).Prints("shop-a-1 running", "shop-web-1 running on 127.0.0.1:7000->80/tcp")
}

func TestAFailingNetworkHelperFailsUp(t *testing.T) {
	l := user(t).stack("services: {web: {image: busybox}}")
	l.WriteFile("bin/kern-net", "#!/bin/sh\necho 'no bridges today' >&2; exit 1\n", 0o755)
	l.Shell(`cp -n "$(dirname "$(command -v kern)")"/kern-{compose,stack,box,init} bin; bin/kern-compose up`).Shows().Refuses("service web", "no bridges today")
}
