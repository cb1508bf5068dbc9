package boxspec

import (
	"fmt"
	"math/big"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func seed(f *testing.F, texts ...string) {
	for _, text := range texts {
		f.Add(text)
	}
}

// roundTrip checks that whatever parse takes is valid, and means the same when it is written out again.
func roundTrip[T any](f *testing.F, parse func(string) (T, error), write func(T) string, valid func(T) bool) {
	f.Fuzz(func(t *testing.T, text string) {
		value, err := parse(text)
		if err != nil {
			return
		}
		if again, err := parse(write(value)); !valid(value) || err != nil || !reflect.DeepEqual(again, value) {
			t.Fatalf("%q gives %+v, and that as %q gives %+v, %v", text, value, write(value), again, err)
		}
	})
}

func FuzzSize(f *testing.F) {
	seed(f, "0", "1024", "64k", "256M", "1.5g", "2GiB", "3 mb", "1ib", "1e3", "-1", ".5k", "0.1", "9999999t", "", "k")
	grammar := regexp.MustCompile(`^([0-9]+\.?[0-9]*|\.[0-9]+) ?(?i:([kmgt])i?)?[bB]?$`)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseSize(text)
		parts := grammar.FindStringSubmatch(text)
		if parts == nil {
			if err == nil {
				t.Fatalf("%q is taken for %d", text, got)
			}
			return
		}
		exact, _ := new(big.Rat).SetString(parts[1])
		shift := map[string]int{"k": 10, "m": 20, "g": 30, "t": 40}[strings.ToLower(parts[2])]
		want, _ := exact.Mul(exact, big.NewRat(1<<shift, 1)).Float64()
		if fits := want == 0 || want >= 1 && want < 1<<60; fits != (err == nil) || fits && got != int64(want) {
			t.Fatalf("%q gives %d, %v, and is %v", text, got, err, want)
		}
	})
}

func FuzzCPUSet(f *testing.F) {
	seed(f, "0", "0-2,5", "1, 3", "1023", "1022-1023", "1024", "2-1", "0,,1", "")
	roundTrip(f, func(text string) (string, error) {
		set, err := ParseCPUSet(text)
		return FormatCPUSet(set), err
	}, strings.Clone, regexp.MustCompile(`^(\d+(-\d+)?(,\d+(-\d+)?)*)?$`).MatchString)
}

func FuzzLimits(f *testing.F) {
	seed(f, "0", "-1", "6m", "1.5", "NaN", "Inf", "0x1p4", "19", "10001", "0-2")
	f.Fuzz(func(t *testing.T, text string) {
		var l Limits
		for _, flag := range LimitFlags {
			if changed := l; changed.Set(flag.Name, text) == nil {
				l = changed
			}
		}
		if l.Memory != 0 && l.Memory < minMemory || l.Swap < -1 || !(l.CPUs >= 0 && l.CPUs <= maxCPU) || l.Tasks < 0 || l.Tasks > maxTasks ||
			l.IOWeight < 0 || l.IOWeight > 10000 || l.Nice != nil && (*l.Nice < -20 || *l.Nice > 19) {
			t.Fatalf("%q gives %+v", text, l)
		}
	})
}

func FuzzPort(f *testing.F) {
	seed(f, "80", "8080:80", "0.0.0.0:80:80/udp", "[::1]::80", "8000-8002:80-82", "0:80", "65536", "::ffff:1.2.3.4:1:2", "1:2/sctp")
	roundTrip(f, ParsePort, func(p Port) string {
		host := ""
		if p.Host != 0 {
			host = fmt.Sprint(p.Host, "-", p.Host+p.Count-1)
		}
		return fmt.Sprintf("%s:%s:%d-%d/%s", p.Address, host, p.Box, p.Box+p.Count-1, p.Protocol)
	}, func(p Port) bool { return p.Box > 0 && p.Count > 0 && max(p.Host, p.Box)+p.Count <= 65536 })
}

var safeName = regexp.MustCompile(`^[a-zA-Z0-9][\w.-]*$`)

func isClean(target string) bool { return path.IsAbs(target) && path.Clean(target) == target }

func FuzzMounts(f *testing.F) {
	seed(f, "/a", "data:/a/../b:ro", ".:/w", "/:/dev/.", "../x:/a", "a b:/c", "type=bind,src=.,dst=/w,ro", `"target=/a,b",source=v`, "dst=/a,src=../v",
		"/t:size=64m,mode=1777,exec", "/t:size=1,huge=always", "/t:uid=0k")
	option := regexp.MustCompile(`^(size|mode|uid|gid|nr_inodes)=[0-9]+[kKmMgG%]?$`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, parse := range []func(string) (Mount, error){ParseVolume, ParseMount, ParseTmpfs} {
			m, err := parse(text)
			if err == nil && (!isClean(m.Target) || m.Target == "/dev" || m.Source != "" && (m.Volume != "" || !isClean(m.Source)) ||
				m.Volume != "" && !safeName.MatchString(m.Volume) || slices.ContainsFunc(m.Options, func(o string) bool { return !option.MatchString(o) })) {
				t.Fatalf("%q gives %+v", text, m)
			}
		}
	})
}

func FuzzFieldsStayText(f *testing.F) {
	seed(f, "plain", "a,ro", `a"b`, "a\nb", " a ", "a\rb", "a\r\nb", "")
	f.Fuzz(func(t *testing.T, value string) {
		var got []string
		err := EachField(JoinFields("a="+value, "b=1"), func(key, value string) error {
			got = append(got, key, value)
			return nil
		})
		if err == nil && !slices.Equal(got, []string{"a", value, "b", "1"}) || err != nil && !strings.Contains(value, "\r\n") {
			t.Fatalf("%q gives %q, %v", value, got, err)
		}
	})
}

func FuzzSecret(f *testing.F) {
	seed(f, "secret.go", "secret.go:name", "secret.go:../up", "secret.go:", "source=secret.go,target=../../etc/x,uid=1,mode=400", "source=secret.go,mode=4755", ".")
	f.Fuzz(func(t *testing.T, text string) {
		s, err := ParseSecret(text, true)
		if err == nil && (!isClean(s.Target()) || s.Mode != nil && *s.Mode > 0o777 || !strings.HasPrefix(text, "source=") && path.Dir(s.Target()) != SecretsDir) {
			t.Fatalf("%q gives %+v", text, s)
		}
	})
}

var oneWord = regexp.MustCompile(`^[\w.:-]+$`)

func FuzzWhatReachesHostsAndResolvConf(f *testing.F) {
	seed(f, "db:10.0.0.1", "db=[::1]", "gw:host-gateway", "a b:1.1.1.1", "a:fe80::1%x\ny", "ndots:2", "example.test.", "a\nnameserver", "net:10.0.0.2,alias=DB", "\u212a")
	f.Fuzz(func(t *testing.T, text string) {
		var words []string
		if host, err := ParseHost(text); err == nil {
			words = append(words, host.Name, host.Address)
		}
		if attachment, err := ParseAttachment(text); err == nil {
			words = append(words, attachment.Aliases...)
		}
		if _, err := ParseNameServer(text); err == nil || CheckResolver([]string{text}, nil) == nil || CheckResolver(nil, []string{text}) == nil {
			words = append(words, text)
		}
		if slices.ContainsFunc(words, func(word string) bool { return !oneWord.MatchString(word) }) {
			t.Fatalf("%q gives %q", text, words)
		}
	})
}

func FuzzDestination(f *testing.F) {
	seed(f, "pypi.test", "*.Files.test.:443", "203.0.113.0/24:80", "0.0.0.0/0", "127.0.0.1", "*", "*.", "a.*.test", "*a.test", "a:0", " a ", "1.2.3", "::1")
	roundTrip(f, ParseDestination, func(d Destination) string {
		text := d.Name + "."
		if d.Name == "" {
			text = d.Addresses.String()
		}
		return strings.TrimSuffix(fmt.Sprint(text, ":", d.Port), ":0")
	}, func(d Destination) bool {
		parent, wild := strings.CutPrefix(d.Name, "*.")
		if d.Name == "" {
			return d.Addresses.Addr().Is4() && !d.Matches("") && !d.Matches("a.test")
		}
		return d.Addresses == netip.Prefix{} && d.Matches(parent) != wild && d.Matches("x."+parent) == wild && !d.Matches("x"+parent)
	})
}

func FuzzUlimit(f *testing.F) {
	seed(f, "nofile=1024:2048", "core=-1", "cpu=unlimited:1", "as=18446744073709551616", "nofile", "x=1")
	roundTrip(f, ParseUlimit, func(u Ulimit) string { return fmt.Sprint(u.Name, "=", u.Soft, ":", u.Hard) },
		func(u Ulimit) bool { return u.Soft <= u.Hard && u.Resource() >= 0 })
}

func FuzzSysctl(f *testing.F) {
	seed(f, "net.core.somaxconn=1024", "kernel.sem=1 2 3 4", "fs.mqueue.msg_max=1", "net../../kernel.x=1", "net./kernel=1", "kernel.hostname=x")
	own := regexp.MustCompile(`^(net/|fs/mqueue/|kernel/(msg|sem|shm))`)
	roundTrip(f, func(text string) (Sysctl, error) { return ParseSysctl(text, false) }, func(s Sysctl) string { return s.Name + "=" + s.Value },
		func(s Sysctl) bool { return own.MatchString(path.Clean(strings.ReplaceAll(s.Name, ".", "/"))) })
}

func FuzzRestart(f *testing.F) {
	seed(f, "no", "always", "on-failure:3", "on-failure:", "always:1", "on-failure:-1")
	roundTrip(f, ParseRestart, func(r Restart) string { return strings.TrimSuffix(fmt.Sprint(r.Policy, ":", r.Limit), ":0") },
		func(r Restart) bool { return r.Wanted(1, 0) == (r.Policy != RestartNo) })
}

func FuzzSignal(f *testing.F) {
	seed(f, "TERM", "sigkill", "9", "0", "65", "RTMIN+3", "SIGRTMAX-1", "RTMIN", "RTMIN-25", "RTMAX+1", "RTMIN3", "SIG9")
	f.Fuzz(func(t *testing.T, text string) {
		signal, err := ParseSignal(text)
		if err == nil && (signal < 1 || signal > 64 || strings.Contains(strings.ToUpper(text), "RTM") && signal < 34) {
			t.Fatalf("%q gives %d", text, signal)
		}
	})
}

func FuzzCapabilities(f *testing.F) {
	seed(f, "net_admin", "CAP_CHOWN, kill", "ALL", "CAP_CAP_KILL", "")
	f.Fuzz(func(t *testing.T, text string) {
		names := strings.Split(text, ",")
		added, err := ParseCapabilities(names, []string{"ALL"})
		if err != nil {
			return
		}
		kept, _ := ParseCapabilities(nil, names)
		if again, _ := ParseCapabilities(added.Names(), []string{"ALL"}); again != added || added == 0 || kept != DefaultCapabilities&^added {
			t.Fatalf("%q adds %q and leaves %q", text, added.Names(), kept.Names())
		}
	})
}

// As Windows saves it, a file gives the same variables.
func FuzzEnvFile(f *testing.F) {
	seed(f, "A=1\n# comment\n\n  B=\"two words\" # kept\nHOME\nUNSET", "=1", "A B=1", "A=\xff", "A=1\rB=2", "\ufeffA=1")
	file := filepath.Join(f.TempDir(), "env")
	f.Fuzz(func(t *testing.T, text string) {
		read := func(text string) ([]string, error) {
			if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			return UserEnv([]string{file}, nil)
		}
		env, err := read(text)
		if slices.ContainsFunc(env, func(v string) bool {
			return v == "" || v[0] == '=' || v[0] == '#' || strings.ContainsAny(v, "\x00\r\n")
		}) {
			t.Fatalf("%q gives %q", text, env)
		}
		if strings.ContainsAny(text, "\r\ufeff") {
			return
		}
		if same, sameErr := read("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")); !slices.Equal(same, env) || (sameErr == nil) != (err == nil) {
			t.Fatalf("%q gives %q, %v, and from Windows %q, %v", text, env, err, same, sameErr)
		}
	})
}
