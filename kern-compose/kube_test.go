package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"testing"

	"kern/lib/kerntest"
)

const clusterStack = `
	services:
		db:
			image: postgres:alpine
			user: "70:70"
			environment: {PASSWORD: "a$$(b)", EMPTY: "", ON: "yes"}
			secrets: [password]
			configs: [{source: settings, target: /etc/db.conf, mode: 0440}]
			volumes: [db_data:/var/lib/postgresql, /scratch, "./init:/init:ro"]
			tmpfs: ["/run:size=8m"]
			shm_size: 128m
			networks: {back: {aliases: [store]}}
			healthcheck: {test: pg_isready, interval: 500ms, retries: 5}
			deploy: {resources: {limits: {memory: 256m, cpus: "0.5"}, reservations: {memory: 64m}}}
			stop_grace_period: 1m
		migrate: {image: app, entrypoint: [], command: [migrate], restart: "on-failure:2", networks: [back]}
		Web_App:
			build: .
			deploy: {replicas: 2}
			ports: ["8080-8081:80", "0.0.0.0::53/udp"]
			networks: [front, back]
			depends_on: {migrate: {condition: service_completed_successfully}}
			read_only: true
			cap_drop: [ALL]
			cap_add: [CAP_NET_BIND_SERVICE]
			security_opt: [no-new-privileges]
			sysctls: [net.ipv4.ip_unprivileged_port_start=0]
			extra_hosts: ["far:203.0.113.9"]
			dns_opt: ["ndots:2"]
			labels: {com.example.tier: front}
		sidecar: {image: busybox, network_mode: "service:db"}
		alone: {image: busybox, network_mode: none}
	networks: {front: {}, back: {internal: true}}
	volumes: {db_data: {}}
	secrets: {password: {file: password}}
	configs: {settings: {content: "x = 1"}}`

// startCluster starts etcd and an API server on the test's own loopback, and points kubectl at them.
func (l login) startCluster() {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	encoded, _ := x509.MarshalECPrivateKey(key)
	l.WriteFile("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded})), 0o600)
	l.write("tokens", "test,admin,1,system:masters").write(".kube/config", `
		current-context: test
		contexts: [{name: test, context: {cluster: test, user: test}}]
		clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", certificate-authority: ../certs/apiserver.crt}}]
		users: [{name: test, user: {token: test}}]`)
	for _, server := range []string{"etcd --unsafe-no-fsync", `kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 \
		--advertise-address 192.0.2.1 --cert-dir certs --token-auth-file tokens --service-cluster-ip-range 10.96.0.0/24 \
		--service-account-key-file key.pem --service-account-signing-key-file key.pem --service-account-issuer https://localhost`} {
		running := l.Start(l.Command("bash", "-c", "exec "+server))
		l.t.Cleanup(func() { running.Finish() })
	}
	l.Shell(`until kubectl get --raw /readyz &>/dev/null; do sleep 0.5; done`).Exits(0)
}

func TestKubeManifestsPassAnAPIServer(t *testing.T) {
	t.Parallel()
	tools := kerntest.Tools(t, "kubernetes", "kubernetes-server", "kubernetes-client", "etcd")
	l := as(t, kerntest.User).stack(clusterStack).write("password", "s3cret")
	l.Env = append(l.Env, "PATH="+kerntest.Bin+":"+tools+":/usr/bin:/bin")
	l.startCluster()
	l.Shell(`c kube | kubectl apply --validate=strict -o name -f - | sed 's,\..*/,/,' | sort | xargs
		show() { kubectl get "$1" -o json | jq -c "$2"; }
		show deploy/db '.spec.strategy.type, (.spec.template.spec | [.containers[].name], .terminationGracePeriodSeconds,
			(.containers[0] | .env, .resources, .securityContext.runAsUser, .readinessProbe.exec.command, [.volumeMounts[].mountPath]))'
		show deploy/web-app '.spec.replicas, .spec.template.spec.containers[0].securityContext.allowPrivilegeEscalation'
		show job/migrate '.spec.backoffLimit, .spec.template.spec.containers[0].command'
		show secret/shop-password '.data.content | @base64d'
		show networkpolicy/shop-back '.spec.ingress, (.spec.egress | length)'; show networkpolicy/shop-front .spec.egress
		show service/web-app-published '.spec | [.type, .ports[0].port, .ports[0].targetPort]'`).
		Prints("configmap/shop-settings deployment/alone deployment/db deployment/web-app job/migrate networkpolicy/alone-none networkpolicy/shop-back "+
			"networkpolicy/shop-front networkpolicy/web-app-published persistentvolumeclaim/shop-db-data secret/shop-password service/db service/migrate "+
			"service/store service/web-app service/web-app-public service/web-app-published",
			`"Recreate"`, `["db","sidecar"]`, "60", `[{"name":"EMPTY"},{"name":"ON","value":"yes"},{"name":"PASSWORD","value":"a$$(b)"}]`,
			`{"limits":{"cpu":"500m","memory":"268435456"},"requests":{"memory":"67108864"}}`, "70", `["/bin/sh","-c","pg_isready"]`,
			`["/var/lib/postgresql","/scratch","/init","/run","/dev/shm","/run/secrets/password","/etc/db.conf"]`,
			"2", "false", "2", `["migrate"]`, `"s3cret\n"`,
			`[{"from":[{"podSelector":{"matchLabels":{"kern.network/shop-back":"member"}}}]}]`, "2", "[{}]", `["ClusterIP",8080,80]`).
		Says("service Web_App: build:", "answers to web-app", "service Web_App: depends_on:", "is a path of the node")
}

func TestKubeRefusesWhatWouldDiffer(t *testing.T) {
	l := user(t)
	for services, phrase := range map[string]string{
		"a: {image: x, user: postgres}":                                      "user: a cluster takes only numbers",
		"a: {image: x, network_mode: bridge, x-kern-egress-allow: [a.test]}": "x-kern-egress-allow:",
		"a: {image: x, env_file: absent.env}":                                "absent.env does not exist",
		"a: {image: x, user: me, annotations: {b: c}}":                       "annotations: it is not carried over",
		"a_b: {image: x}, a-b: {image: x}":                                   "would both be the",
	} {
		l.stack("services: {" + services + "}").compose("kube").Shows().Refuses(phrase)
	}
}
