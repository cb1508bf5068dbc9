package main

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	kt "kern/lib/kerntest"
)

func TestSearchInACatalogue(t *testing.T) {
	t.Parallel()
	registry, u := kt.StartRegistry(t), as(t, kt.User)
	u.load(kt.Archive(t, small("app"))).Exits(0)
	for _, name := range []string{"team/app", "app", "db"} {
		u.push("app", registry.Host+"/"+name)
	}
	paged := proxy(t, registry, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.RawQuery == "" {
			r.URL.RawQuery = "n=1"
		}
		return false
	})
	const names = `kern-search "$@" | awk '{ sub(".*:[0-9]*/", ""); print $1 }'`
	u.Shell(names, paged+"/app").Prints("NAME", "app", "team/app")
	u.Shell(names, paged+"/").Prints("NAME", "app", "db", "team/app")
	u.Shell(names, "--limit", "2", paged+"/").Prints("NAME", "app", "db")
	u.do("search", "--json", paged+"/absent").Prints("[]")
}

func TestSearchInAService(t *testing.T) {
	t.Parallel()
	u, long := as(t, kt.User), strings.Repeat("é", 60)
	host := proxy(t, kt.StartRegistry(t), func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/v1/search" || r.FormValue("q") != "a&b c" {
			return false
		}
		json.NewEncoder(w).Encode(object{"results": []object{
			{"name": "one", "description": "two\nlines \x1b[2J", "star_count": 3},
			{"name": "two", "description": long, "star_count": 90, "is_official": true},
		}})
		return true
	})
	const rows = `kern-search "$@" | tail -n +2 | tr -s ' '`
	one, two, term := host+`/one two lines \x1b[2J 3 no`, host+"/two "+long[:88]+"… 90 yes", host+"/a&b c"
	u.Shell(rows, term).Prints(one, two)
	u.Shell(rows, "--limit", "1", "-f", "stars=4", term).Prints(two)
	u.Shell(rows, "-f", "is-official=false", term).Prints(one)
	u.Shell(rows, "-f", "is-official=true", "--no-trunc", term).Prints(host + "/two " + long + " 90 yes")
	u.do("search", "--json", "-f", "stars=90", term).Prints(`[{"name":"` + host + `/two","description":"` + long + `","stars":90,"official":true}]`)
}
