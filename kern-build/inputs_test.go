package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	kt "kern/lib/kerntest"
)

func TestRefusalsNameTheLine(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.Shell("cd context; touch a b ignored; echo ignored >.dockerignore").Exits(0)
	for instruction, phrase := range map[string]string{
		"RUNN true":                               "did you mean RUN",
		"RUN --bogus true":                        "--bogus",
		"RUN --mount=type=ssh true":               "type=ssh is not supported",
		"RUN --security=insecure true":            "not supported",
		"RUN --device=gpu true":                   "not supported",
		"RUN --network=host true":                 "--network host",
		"RUN --mount=type=cache true":             "needs a target",
		"RUN --mount=type=tmpfs,target=/ true":    "nothing can be mounted on /",
		`RUN ["/nowhere"]`:                        "/nowhere",
		"RUN touch /.wh.etc":                      "rename the file",
		"RUN <<END\ntrue":                         "unterminated heredoc",
		"ADD https://127.0.0.1:1/app.git /":       "Git",
		"ADD --checksum=sha256:0 a /":             "--checksum",
		"COPY missing /":                          "missing is not in the context",
		"COPY ignored /":                          ".dockerignore",
		"COPY a b /file":                          "end it with /",
		"COPY a /etc/old/":                        "must be a folder",
		"COPY --chown=nemo a /":                   "nemo",
		"COPY --chown=4000000 a /":                "subordinate range",
		"COPY --chmod=999 a /":                    "--chmod=999",
		"COPY --from=1 a /":                       "comes before this one",
		"COPY http://127.0.0.1:1/a /":             "use ADD",
		"EXPOSE http":                             "not a port",
		"STOPSIGNAL SIGNONE":                      "SIGNONE",
		"ENV A=${B:?needed}":                      "needed",
		"HEALTHCHECK --interval=often CMD true":   "often",
		"ONBUILD FROM base":                       "ONBUILD",
		"FROM base AS twice\nFROM base AS twice":  "",
		"FROM $UNSET":                             "names no image",
		"FROM host":                               "this machine's own",
		"FROM 127.0.0.1:1/none":                   "127.0.0.1:1",
		"FROM --platform=? base":                  "linux/arm64",
		"FROM base\nUSER nemo\nRUN true":          "nemo",
		"FROM base\nENV A=a\nRUN --mount=from=$A": "variable",
	} {
		line := string(rune('3' + strings.Count(strings.Replace(instruction, "END\n", "", 1), "\n")))
		u.build("FROM base\n\n"+instruction).Refuses("Dockerfile:"+line+": ", phrase)
	}
	u.build("# syntax=127.0.0.1:1/other\nFROM base").Refuses("Dockerfile:1: ", "not supported")
	u.build("# syntax=docker/dockerfile:1\nFROM base").Exits(0)
	u.build("# FROM nothing").Refuses("Dockerfile")
	if said := u.build("RUN echo ran\nRUN --mount=type=ssh true").Stderr; strings.Contains(said, "ran") {
		t.Errorf("a step ran before the refusal:\n%s", said)
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.build(strings.Repeat("# comment\n", 500_000)).Refuses("limit of 4 MiB")
	u.build(strings.Repeat("ENV A=1\n", 10_000)).Refuses("limit of 10000")
	u.build("ENV A=aa\n" + strings.Repeat("ENV A=$A$A\n", 60)).Refuses("limit of 4 MiB")
	u.build(strings.Repeat("RUN echo >>/f\n", 125)).Exits(0)
	u.run("wc -l </f").Prints("125")
	u.build(strings.Repeat("RUN echo >>/f\n", 126)).Refuses("Dockerfile:127", "127 layers")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.Env = append(u.Env, "SOURCE_DATE_EPOCH=0")
	u.Shell("cd context; mkdir src; touch src/a src/b junk").Exits(0)
	const file, ignored = "FROM base\nRUN <<Z\ntouch /made\nZ\nRUN test \\\n -e /made\nCOPY . /c\n", "**\n!./src/a\n"
	u.WriteFile("context/.dockerignore", ignored, 0o644)
	clean := u.id(file)
	u.run("find /c /made").Prints("/c", "/c/src", "/c/src/a", "/made")
	for name, save := range map[string]func(string) string{
		"CRLF":          func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"BOM":           func(s string) string { return "\ufeff" + s },
		"no last break": func(s string) string { return strings.TrimSuffix(s, "\n") },
	} {
		u.WriteFile("context/.dockerignore", save(ignored), 0o644)
		kt.Equal(t, name, u.id(save(file), "--no-cache"), clean)
	}
	u.WriteFile("context/.dockerignore", "\xff\xfej\x00\n\x00", 0o644)
	u.build(file).Refuses(".dockerignore", "UTF-8")
	u.WriteFile("context/.dockerignore", "[", 0o644)
	u.build(file).Refuses(".dockerignore", `"["`)
}

func TestWhereFilesComeFrom(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	const list = " -q | kern-box -- ls /c | xargs"
	u.Shell(`cd context; touch a b; printf 'FROM base\nCOPY ? /c/' >Containerfile`).Exits(0)
	u.Shell("kern-build context" + list).Prints("a b")
	u.Shell("echo a >context/.containerignore; kern-build context" + list).Prints("b")
	u.Shell("cp context/Containerfile own; echo b >own.dockerignore; kern-build -f own context" + list).Prints("a")
	u.Shell("kern-build -f - context <own" + list).Prints("b")
	u.Shell("tar -czC context . | kern-build -" + list).Prints("b")
	u.Shell("kern-build - <own").Refuses("has no context")
	u.Shell("mkdir more; touch more/m").Exits(0)
	u.build("FROM other\nCOPY --from=more . /c", "--build-context", "more=more", "--build-context", "other=docker-image://base", "-t", "second:2").Exits(0)
	u.run("ls /c").Prints("m")
	kt.Equal(t, "second name", u.image("second:2").ID, u.image("app").ID)
	u.build("ARG A", "--build-arg", "A=1", "--build-arg", "TYPO=1").Exits(0).Says("takes --build-arg TYPO")
}

func TestDownloads(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	var content atomic.Value
	content.Store("one\n")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/short":
			w.Header().Set("Content-Length", "100")
		case "/missing":
			w.WriteHeader(http.StatusNotFound)
		}
		w.Write([]byte(content.Load().(string)))
	}))
	defer server.Close()
	file := "ADD " + strings.Replace(server.URL, "//", "//me:hush@", 1) + "/f /"
	u.redoes(1, "at first", file)
	kt.Equal(t, "password in the history", strings.Contains(u.config("app"), "hush"), false)
	u.redoes(0, "while the server has the same", file)
	content.Store("two\n")
	u.redoes(1, "once it has another", file)
	u.run("cat /f").Prints("two")
	u.build("ADD "+server.URL+"/missing /").Refuses("Dockerfile:2", "404")
	u.build("ADD "+server.URL+"/short /").Refuses("Dockerfile:2", "unexpected EOF")
	u.build("ADD --checksum=sha256:"+strings.Repeat("0", 64)+" "+server.URL+"/f /").Refuses("Dockerfile:2", "has the checksum sha256:27dd8ed4")
}

func TestBasesArePulled(t *testing.T) {
	t.Parallel()
	u, registry := as(t, kt.User), kt.StartRegistry(t)
	version := func(text, arch string) kt.Image {
		return kt.Image{Name: "b", Arch: arch, Layers: []kt.Layer{kt.Busybox(t), {kt.Regular("v", text+"\n", 0o644)}}}
	}
	name := registry.Push(version("one", ""))
	file := "FROM " + name + "\nLABEL built=yes"
	u.build(file).Exits(0).Says("pulling")
	registry.Push(version("two", ""))
	u.build(file).Exits(0)
	u.run("cat /v").Prints("one")
	u.build(file, "--pull").Exits(0)
	u.run("cat /v").Prints("two")

	// A base for another machine leaves the name to the image that runs here.
	native := u.image(name).ID
	registry.Push(version("foreign", "s390x"))
	u.build("FROM "+name+"\nARG TARGETARCH\nLABEL for=$TARGETARCH", "--platform", "linux/s390x").Exits(0)
	u.Shell(`jq -r '.architecture, .config.Labels.for' <<<"$1"`, u.config("app")).Prints("s390x", "s390x")
	kt.Equal(t, "the name's image", u.image(name).ID, native)
}
