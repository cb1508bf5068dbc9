package engine

import (
	"regexp"
	"slices"
	"strings"
)

// An importer is one more Python box, which imports the heavy libraries while no cell runs. Only a cell
// that would import one of them gets it, so no other waits for that work or has those modules in its memory.
type importer struct {
	box      *box
	names    map[string]bool // every top-level module that was looked for; nil until it has finished
	failures int
}

const (
	// Below this cap the libraries that a cell does not want could be what it runs out of.
	leastMemoryForImports = 512 << 20
	// An image may lack the libraries, or have them complain.
	maxImportFailures = 2
)

func (i *importer) busy() bool { return i.box != nil && i.names == nil }

func (i *importer) hasWork() bool { return i.names == nil && i.failures < maxImportFailures }

func (p *pool) pauseImports() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running > 0 && p.importer.busy() {
		p.importer.box.pause()
	}
}

// advanceImports starts the importer, or lets it go on. The caller holds the lock.
func (p *pool) advanceImports() {
	if p.importer.box != nil {
		p.importer.box.resume()
		return
	}
	b := p.engine.startBox(python)
	p.importer.box = b
	go func() {
		<-b.booted
		p.pauseImports()
		names := b.importLibraries()
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.importer.names = names; names != nil {
			b.resume()
			p.importer.failures = 0
			return
		}
		p.importer.box = nil
		p.importer.failures++
		go b.discard()
	}()
}

// importLibraries returns nil if they print anything, since a cell that imported them would have shown that.
func (b *box) importLibraries() map[string]bool {
	if b.bootErr != nil || b.memory != 0 && b.memory < leastMemoryForImports || b.request("import") != nil {
		return nil
	}
	var c capture
	c.init(0, nil)
	if b.pump(&c) != eventReady || c.stdout.total+c.stderr.total > 0 || len(c.displays) != 1 {
		return nil
	}
	names := map[string]bool{"matplotlibrc": true}
	for name := range strings.FieldsSeq(string(c.displays[0]["text/plain"])) {
		names[name] = true
	}
	return names
}

var (
	libraries      = []string{"numpy", "pandas", "matplotlib"}
	libraryImport  = regexp.MustCompile(`\b(import|from)\s[\w\s,.]*\b(` + strings.Join(libraries, "|") + `)\b`)
	upToLastImport = regexp.MustCompile(`(?s)^.*\bimport\b[^\n;]*`)
	// What a cell does with these can change how a later import turns out.
	steering = regexp.MustCompile(`environ|putenv|unsetenv|dotenv|sys\.path|meta_path|path_hooks|sys\.modules\[|importlib|__import__|builtins|` +
		`chdir|open\(|write|shutil|subprocess|system\(|fork|rlimit|affinity|locale|warnings|logging|tracemalloc|exec\(`)
	word = regexp.MustCompile(`[\pL\pN_]+`)
)

// maxExaminedCode keeps the search of a cell far cheaper than what it may save.
const maxExaminedCode = 64 << 10

// takeImporter returns the importer's box if the cell wants the libraries, and would get the same ones by itself.
func (p *pool) takeImporter(code string) *box {
	p.mu.Lock()
	names := p.importer.names
	p.mu.Unlock()
	if names == nil || len(code) > maxExaminedCode || !slices.ContainsFunc(libraries, func(name string) bool { return strings.Contains(code, name) }) {
		return nil
	}
	if !libraryImport.MatchString(code) {
		return nil
	}
	// Any later import could be of a module that the libraries have brought in.
	before := upToLastImport.FindString(code)
	files, err := p.engine.Workspace.Names()
	if err != nil || steering.MatchString(before) {
		return nil
	}
	mentioned := word.FindAllString(before, -1)
	for _, file := range files {
		// A module of the workspace shadows one of that name, and one that the cell imports first may do anything.
		name, suffix, _ := strings.Cut(file, ".")
		isModule := suffix == "" || suffix == "py" || suffix == "pyc" || suffix == "so" || strings.HasSuffix(suffix, ".so")
		if isModule && (names[name] || slices.Contains(mentioned, name)) {
			return nil
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.importer.box
	if p.importer.names == nil { // another cell was quicker
		return nil
	}
	p.importer = importer{}
	return b
}
