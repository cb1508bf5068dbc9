package main

import (
	"strconv"
	"strings"
	"testing"

	"kern/lib/kerntest"
)

// world is all of a network that has no link to any other. Its servers stand for the
// Internet (203.0.113.x), a LAN, a link-local service and the host's own loopback (port 9).
const world = `
busybox ip link set lo up
for address in 203.0.113.1 203.0.113.2 203.0.113.3 192.168.7.7 169.254.7.7; do busybox ip address add $address/32 dev lo; done
printf 'nameserver 127.0.0.53\nsearch corp.test\n' >resolv.conf; mount --bind resolv.conf /etc/resolv.conf
[ ! -d /dev/net ] || mount -t tmpfs none /dev/net
busybox ip route add broadcast 192.168.7.255 dev lo table local
printf '127.0.0.1 localhost\n203.0.113.2 filed.test\n' >hosts; mount --bind hosts /etc/hosts
./probe echo >echo.log &
./probe slow >slow.log &
./probe dns 127.0.0.53 one.test=203.0.113.1 a.cdn.test=203.0.113.2 other.test=203.0.113.3 wiki.corp.test=203.0.113.3 \
	db.corp.test=203.0.113.3 lan.test=192.168.7.7 local.test=169.254.7.7 >asked &
./probe dns 127.0.0.54 one.test=203.0.113.3 >asked-other &
until [ -s echo.log ] && [ -s slow.log ] && [ -s asked ] && [ -s asked-other ]; do sleep 0.01; done
`

// try prints, for each HOST:PORT, whether a box with the flags in $1 gets an echo from there.
const try = `
reach='for to; do if [ -n "$(echo hi | nc -w 5 ${to%:*} ${to#*:} 2>/dev/null)" ]; then echo yes; else echo no; fi; done | xargs'
try() { flags=$1; shift; kern box --image busybox $flags -- sh -c "$reach" sh "$@"; }
serve() { name=$1; shift; kern box $name --image busybox -d -v ./probe:/probe "$@" -- /probe echo >/dev/null; until kern logs $name | grep -q ready; do :; done; }
`

// inWorld runs a script as the login in namespaces that end with it.
func (l login) inWorld(script string) kerntest.Result {
	l.t.Helper()
	l.probe()
	cmd := l.Command("unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-ec",
		world+`setpriv --reuid "$1" --regid "$2" --clear-groups sh -fec "$3"`, "sh", strconv.Itoa(l.UID), strconv.Itoa(l.GID), try+script)
	cmd.SysProcAttr.Credential = nil
	return l.Run(cmd)
}

func TestOutbound(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		l.inWorld(`try "" 203.0.113.1:7
			try "--net nat" one.test:7 wiki:7 lan.test:7 one.test:99 absent.test:7
			head -c 30000000 /dev/urandom >sent
			kern box --image busybox --net nat -i -v ./probe:/probe -- /probe pipe one.test:7 <sent >back; cmp -n 30000000 back sent
			kern box --image busybox --net nat -v ./probe:/probe -- /probe datagram 203.0.113.1:7
			kern box --image busybox --net nat -- ping -c 1 -W 1 203.0.113.99 >/dev/null || echo no false ping
			while pgrep -x kern-net >/dev/null; do sleep 0.01; done`).Prints("no", "yes yes yes no no", "echoed", "no false ping").Quietly()
	})
}

// sending has a box fill every buffer on the way to a slow server and end, and waits for the server's verdict.
const sending = `
send() { kern box --image busybox -v ./probe:/probe $1 -- /probe flood $2 203.0.113.1:$3 $4; }
verdict() { for _ in $(seq 2000); do [ $(wc -l <slow.log) -gt $1 ] && break; sleep 0.01; done; tail -n 1 slow.log; }
`

func TestOutboundLastWords(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]string{"alone": "--net nat", "pod": "--pod shop", "shared": "--pod open"} {
		t.Run(name, func(t *testing.T) {
			user(t).inWorld(sending+`kern pod create shop >/dev/null; kern pod create open --shared-net >/dev/null; flags="`+flags+`"
				sent=$(send "$flags" tcp 21 1000000000); verdict 1 | sed "s/$sent/all/"
				send "$flags" udp 21 50; verdict 51 >/dev/null; grep -cxF . slow.log
				send "$flags" tcp 22 1000000000 >/dev/null; verdict 52`).Prints("whole all", "50", "50", "reset")
		})
	}
}

func TestOutboundAnswersComeBeforeAReset(t *testing.T) {
	user(t).inWorld(`kern box --image busybox --net nat -v ./probe:/probe -- sh -c 'for _ in $(seq 100); do /probe insist 203.0.113.1:23; done' | uniq -c | xargs`).Prints("100 early")
}

func TestEgressDenialsReachABusyLog(t *testing.T) {
	user(t).inWorld(`kern box job -d --image busybox --egress-allow one.test -- sh -c 'head -c 30000000 /dev/zero >&2 & for port in $(seq 30); do nc 203.0.113.3 $port; done; wait' >/dev/null
		kern wait job; kern logs job 2>&1 | grep -ac 'egress denied'`).Prints("0", "30")
}

func TestAPodDropsTheConnectionsOfAMemberThatLeft(t *testing.T) {
	user(t).inWorld(sending+`kern pod create shop >/dev/null; serve web --pod shop
		count() { ls /proc/$(pgrep -x kern-net)/fd | wc -l; }; before=$(count)
		send "--pod shop" udp 7 1; send "--pod shop" tcp 22 1000000000 >/dev/null; verdict 1
		echo $(($(count) - before))`).Prints("1", "reset", "0")
}

func TestAPortsLastWordsOutlastTheNetworkOfTheirRun(t *testing.T) {
	user(t).inWorld(`kern box once --image busybox -d --net nat -p 7000:7 --restart always -- sh -c '
			nc -lp 7 -e timeout 1 cat /dev/zero & until netstat -lt | grep -q :7; do :; done; echo ready; wait' >/dev/null
		until kern logs once | grep -q ready; do :; done
		timeout 10 bash -c 'exec </dev/tcp/127.0.0.1/7000; sleep 2; cat >/dev/null' && echo whole`).Prints("whole")
}

func TestABoxStopsInGoodOrderThoughItsNetworkIsSignalled(t *testing.T) {
	user(t).inWorld(`serve web --net nat; kill $(pgrep -x kern-net); sleep 0.2; kern exec web sh -c "$reach" sh one.test:7`).Prints("yes")
}

func TestTheHostsOwnServicesAreReachedOnlyByName(t *testing.T) {
	user(t).inWorld(`try "--net nat" 169.254.7.7:7 local.test:7 10.254.254.5:9 10.213.0.1:9 10.213.0.1:7 203.0.113.1:9
		try "--net nat --add-host home:host-gateway --add-host one.test=192.168.7.7" home:9 one.test:7 169.254.7.7:7
		try "--net host --add-host home:host-gateway" home:9
		kern box --image busybox --net nat -v ./probe:/probe -- /probe datagram 192.168.7.255:7`).Prints("no no no no no no", "yes yes no", "yes", "refused")
}

func TestNameServers(t *testing.T) {
	user(t).inWorld(`for net in nat host; do
			kern box --image busybox --net $net --dns 127.0.0.54 -- nslookup -type=a one.test. | grep -o '203.*'
		done
		kern box --image busybox --net host -- cat /etc/resolv.conf | cmp - /etc/resolv.conf
		kern box --image busybox --dns 127.0.0.54 --egress-allow one.test -- nslookup -type=a one.test. | grep -o '203.*'
		cat asked
		try "--egress-allow filed.test" filed.test:7
		try "--egress-allow one.test --dns 127.0.0.55 --dns 127.0.0.54" one.test:7`).Prints("203.0.113.3", "203.0.113.3", "203.0.113.3", "ready", "no", "yes")
}

func TestNameServersTakeManyQueriesInARow(t *testing.T) {
	user(t).inWorld("kern box --image busybox --net nat -v ./probe:/probe -- /probe resolve 6000 one.test.; grep -c one.test asked").Prints("6000")
}

func TestEgressAllowlist(t *testing.T) {
	user(t).inWorld(`allow="--egress-allow one.test,*.cdn.test:8 --egress-allow LAN.test,local.test"
		try "$allow" 203.0.113.1:7 one.test:7 203.0.113.1:8 a.cdn.test:8 a.cdn.test:7 other.test:7 203.0.113.3:7 lan.test:7 192.168.7.7:7 local.test:7
		try "--egress-allow lan.test,192.168.7.0/24:8,203.0.113.3" lan.test:8 lan.test:7 203.0.113.3:7
		kern box --image busybox $allow -v ./probe:/probe -- /probe datagram 203.0.113.1:7
		sort -u asked | xargs
		kern box job -d --image busybox $allow -- nslookup leak.test >/dev/null; kern wait job >/dev/null; kern logs job 2>&1 | grep -c 'denied.*leak.test'`).
		Prints("no yes yes yes no no no no no no", "yes no yes", "refused", "a.cdn.test lan.test local.test one.test ready", "1").
		Says(`the name "other.test"`, "tcp to 203.0.113.3:7", "udp to 203.0.113.1:7", "lan.test resolves to the private address 192.168.7.7")
}

func TestABoxFailsWithItsNetwork(t *testing.T) {
	l := user(t)
	l.inWorld(`kern box --image busybox --net nat -- sh -c 'echo ready; sleep 1000' >out & until [ -s out ]; do sleep 0.01; done
		kill -9 $(pgrep -x kern-net); wait $!`).Refuses("kern-net", "has ended")
	l.WriteFile("bin/kern-net", "#!/bin/sh\necho 'out of string' >&2; exit 1\n", 0o755)
	l.Shell(`cp "$(command -v kern-box)" "$(command -v kern-init)" bin; kern pod create shop`).Exits(0)
	for _, flags := range []string{"--net nat", "--net nat -d", "--pod shop"} {
		l.Shell("bin/kern-box --image busybox "+flags+" -- echo ran").Refuses("kern-net", "out of string").Shows()
	}
	l.Kern("ps", "-aq").Prints()
}

func TestPodMembersFindEachOther(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		l.inWorld(`kern pod create shop >/dev/null; kern pod create other >/dev/null
			serve web --pod shop -p 7000:7; serve db --pod shop --network-alias Store.local --restart always; serve stranger --pod other
			kern exec web sh -c "$reach" sh db:7 store.local:7 web:7 one.test:7 stranger:7
			echo | kern exec -i web nc db 7 | grep -c 'from 10.213' # and not db.corp.test
			echo hi | busybox nc 127.0.0.1 7000 | head -n 1
			kill -9 $(kern inspect -f '{{.State.Pid}}' db); until [ $(kern logs db | wc -l) = 2 ]; do :; done
			try "--pod shop" db:7 web:7
			kern pod ls | xargs; kern pod rm shop || kern rm -f web db stranger >/dev/null; kern pod rm shop other; kern pod ls --json
			while pgrep -x kern-net >/dev/null; do sleep 0.01; done`).
			Prints("yes yes yes yes no", "1", "hi", "yes yes", "NAME NETWORKS BOXES other default stranger shop default db, web", "shop", "other", "[]").
			Says("still has the boxes db, web")
	})
}

func TestAPodsNetworksAreSeparate(t *testing.T) {
	user(t).inWorld(`kern pod create shop --network front --network back,internal,subnet=172.28.0.0/16 >/dev/null
		serve store --pod shop --pod-network back:172.28.0.5; serve app --pod shop --pod-network back --pod-network front; serve web --pod shop
		kern exec app sh -c "$reach" sh store:7 172.28.0.5:7 web:7 one.test:7
		kern exec web sh -c "$reach" sh app:7 store:7 172.28.0.5:7
		kern exec store sh -c "$reach" sh app:7 web:7 one.test:7 203.0.113.1:7
		# Not even a member that may change its own routes.
		kern box --image busybox --pod shop --pod-network back --cap-add NET_ADMIN -- sh -c "ip route add default via 172.28.0.1; $reach" sh 203.0.113.1:7 10.213.0.253:7 store:7
		kern box --image busybox --pod shop --cap-add NET_ADMIN -- sh -c "ip address add 172.28.0.9/16 dev eth0; timeout 2 nc 172.28.0.5 7 || echo no; ls /sys/class/net | xargs"
		kern exec app cat /proc/sys/net/ipv4/ip_forward
		kern stop store >/dev/null; kern start store >/dev/null; kern exec store hostname -i
		kern pod create closed --no-outbound >/dev/null; try "--pod closed" one.test:7 203.0.113.1:7`).
		Prints("yes yes yes yes", "yes no no", "yes no no no", "no no yes", "no", "eth0 lo", "0", "172.28.0.5", "no no")
}

func TestABoxInTwoPods(t *testing.T) {
	user(t).inWorld(`kern pod create shop >/dev/null; kern pod create edge >/dev/null; kern pod create twin --network n,subnet=10.213.0.0/16 >/dev/null
		serve app --pod shop --pod-network edge/default,alias=site --link store:linked; serve store --pod shop; serve proxy --pod edge
		kern exec app sh -c "$reach; cat /proc/sys/net/ipv4/ip_forward; ip route | grep -c default" sh store:7 linked:7 proxy:7 one.test:7
		kern exec proxy sh -c "$reach" sh app:7 site:7 store:7 $(kern exec store hostname -i):7
		kern exec store sh -c "$reach" sh app:7 site:7 linked:7 proxy:7
		try "--pod shop --pod-network twin/n" || kern rm -f proxy; kern pod rm edge || kill -9 $(pgrep -a kern-net | awk '/"edge"/ {print $1}'); kern wait app`).
		Prints("yes yes yes yes", "0", "1", "yes yes no no", "yes no no no", "proxy", "125").Says("overlaps another of the box's networks", "pod edge still has the boxes app")
}

func TestAPodWithOneNamespace(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		l.inWorld(`kern pod create open --shared-net >/dev/null; kern pod create closed --shared-net --no-outbound >/dev/null
			serve db --pod open -p 7000:7 --network-alias store --restart always; serve hermit --pod closed -u nobody
			try "--pod open" db:7 store:9 localhost:9 one.test:7 hermit:7
			try "--pod closed -m 64m" hermit:7 one.test:7 203.0.113.1:7 db:7
			kern exec hermit sh -c "$reach; ip -o link | wc -l; /probe ping; /probe bind 80" sh hermit:7
			echo hi | busybox nc 127.0.0.1 7000 | head -n 1
			for kind in net user; do
				for ns in $(kern exec db readlink /proc/self/ns/$kind) $(kern box --image busybox --pod open -- readlink /proc/self/ns/$kind); do echo $ns; done | uniq | wc -l
			done
			kern box --image busybox --pod open --cap-add ALL -- ip link set lo down || echo refused
			kern box --image busybox --pod open --dns 203.0.113.1 || kern rm -f db hermit >/dev/null
			while pgrep -x kern-net >/dev/null; do sleep 0.01; done`).
			Prints("yes yes yes yes no", "yes no no no", "yes", "1", "<nil>", "<nil>", "hi", "1", "2", "refused").Says("share one network")
	})
}

func TestMembersMayComeAndGoAtOnce(t *testing.T) {
	user(t).inWorld(`kern pod create shop >/dev/null
		for _ in 1 2 3; do for _ in $(seq 12); do try "--pod shop" one.test:7; done & done | sort | uniq -c | xargs`).Prints("36 yes").Quietly()
}

func TestBadNetworksAreRefused(t *testing.T) {
	l := user(t)
	l.Kern("pod", "create", "shop").Prints("shop")
	l.Shell(`kern pod create closed --no-outbound; trap 'kern pod rm closed' EXIT; kern box --image busybox --pod closed --dns 127.0.0.54 -- true`).Refuses("only on internal networks")
	for flags, cause := range map[string]string{
		"--net bridge": "none, nat, host or", "--pod absent": "no such pod", "--pod shop --net nat": "drop any --net", "--pod=": "needs the name",
		"--pod shop --pod-network back": "no network back", "--pod shop --pod-network default:10.9.9.9": "must lie in", "--network-alias db": "add --pod",
		"--pod shop --egress-allow a.test": "alone", "--net host --egress-allow a.test": "alone", "--egress-allow https://a.test": "write a name",
		"--egress-allow=": "write a name", "--egress-allow a.test,*": "write a name", "--egress-allow 127.0.0.1": "host-gateway", "--egress-allow 224.0.0.0/4": "multicast",
		"--dns 203.0.113.1": "--net nat", "--net nat --dns ns.test": "in numbers", "--add-host home:host-gateway": "--net nat", "--add-host a\nb:1.2.3.4": "NAME:ADDRESS",
	} {
		l.sh("true", strings.Split(flags, " ")...).Refuses(cause)
	}
	for args, cause := range map[string]string{
		"create shop": "exists already", "create ../x": "name", "create x --network a --network a": "name of another", "create x --network a,open": "internal",
		"create x --network a,subnet=10.1.0.0/16 --network b,subnet=10.1.2.0/24": "overlaps", "create x --network a,subnet=127.0.0.0/8": "subnet",
		"rm absent": "no such pod", "rm ..": "no such pod",
	} {
		l.Kern(strings.Fields("pod " + args)...).Refuses(cause)
	}
	l.Kern("pod", "ls", "-q").Prints("shop")
}
