package mcp

import (
	"fmt"
	"regexp"
	"strings"

	"kern/kern-mcp/internal/engine"
	"kern/kern-mcp/internal/workspace"
	"kern/lib/cli"
	"kern/lib/version"
)

// What one reply may hold, beyond its two streams.
const (
	maxImages          = 10
	maxAllImagesBytes  = 2 * maxImageBytes
	maxAllDisplayBytes = 2 * MaxOutputBytes
	maxFilesListed     = 50
)

// A cell is the structured content of run_code. Some clients show a model only this, so it has all that the text has.
type cell struct {
	Status       string             `json:"status"`
	ExitCode     int                `json:"exit_code"`
	Fault        *engine.Fault      `json:"fault"`
	Stdout       string             `json:"stdout"`
	Stderr       string             `json:"stderr"`
	Results      []string           `json:"results"`
	Files        []workspace.Change `json:"files"`
	FilesOmitted int                `json:"files_omitted"`
	Notes        []string           `json:"notes"`
}

var cellSchema = record(object{
	"status": typed("string"), "exit_code": typed("integer"), "fault": typed([]string{"string", "null"}),
	"stdout": typed("string"), "stderr": typed("string"), "results": listOf(typed("string")), "notes": listOf(typed("string")),
	"files":         listOf(record(object{"path": typed("string"), "size": typed("integer"), "change": typed("string")})),
	"files_omitted": typed("integer"),
})

// imitation finds what could pass for a line of kern's own, whatever spaces or unseen characters pad it.
var imitation = regexp.MustCompile(strings.ReplaceAll(`(?i)\[~(exit~-?\d+~in~kern|kern~:)`, "~", `[\s\pZ\pC]*`))

// ownWords labels each such line as a cell's.
func ownWords(words string) string {
	if !strings.Contains(words, "[") {
		return words
	}
	return imitation.ReplaceAllString(words, "[the cell's own words, not the sandbox's: $1")
}

// Content is a result as run_code gives it to a model.
func Content(r *engine.Result) []map[string]any { return render(r).content }

func render(r *engine.Result) *toolReply {
	c := cell{
		Status: fmt.Sprintf("[exit %d in kern %s]", r.ExitCode, version.Number), ExitCode: r.ExitCode,
		Stdout: r.Stdout.Clip(MaxOutputBytes).Join(ownWords), Stderr: r.Stderr.Clip(MaxOutputBytes).Join(ownWords),
		Results: []string{}, Notes: []string{},
		Files: r.Files[:min(len(r.Files), maxFilesListed)], FilesOmitted: max(0, len(r.Files)-maxFilesListed),
	}
	if r.Fault != "" {
		c.Fault = &r.Fault
		c.Status = fmt.Sprintf("[exit %d in kern %s, sandbox fault: %s: %s]", r.ExitCode, version.Number, r.Fault, r.FaultDetail)
	}
	for _, note := range r.Notes {
		c.Notes = append(c.Notes, ownWords(note))
	}

	var page page
	page.add(c.Stdout)
	if c.Stderr != "" {
		page.add("[kern: stderr]\n" + c.Stderr)
	}
	c.addDisplays(&page, r.Displays)
	if len(c.Files) > 0 {
		page.add("[kern: files changed]")
	}
	for _, change := range c.Files {
		size := map[bool]string{true: fmt.Sprintf(", %d bytes", change.Size)}[change.Kind != "deleted"]
		page.add(fmt.Sprintf("%s (%s%s)", ownWords(cli.Printable(change.Path)), change.Kind, size))
	}
	if c.FilesOmitted > 0 {
		page.add(fmt.Sprintf("[kern: and %d more]", c.FilesOmitted))
	}
	for _, note := range c.Notes {
		page.add("[kern: " + note + "]")
	}
	page.add(c.Status)
	return &toolReply{content: page.finish(), structured: c, isError: r.ExitCode != 0 || r.Fault != ""}
}

func (c *cell) addDisplays(page *page, displays []engine.Display) {
	images, imageBytes, textBytes, omitted := 0, 0, 0, 0
	for _, display := range displays {
		data := display["image/png"]
		if data == nil {
			data = display["image/jpeg"]
		}
		if data != nil {
			block, caption, err := imageBlock(data)
			switch {
			case err != nil:
				c.Notes = append(c.Notes, "an image was left out: "+err.Error())
			case images == maxImages || imageBytes+len(data) > maxAllImagesBytes:
				omitted++
			default:
				images, imageBytes = images+1, imageBytes+len(data)
				c.Results = append(c.Results, caption)
				page.addBlock(block)
			}
			continue
		}
		if textBytes >= maxAllDisplayBytes {
			omitted++
			continue
		}
		words := engine.Output{Head: string(bestText(display))}.Clip(MaxOutputBytes).Join(ownWords)
		textBytes += len(words)
		c.Results = append(c.Results, words)
		page.add(words)
	}
	if omitted > 0 {
		c.Notes = append(c.Notes, fmt.Sprintf("%d displayed values were left out, for lack of room", omitted))
	}
}

var defaultRepr = regexp.MustCompile(`^<[\w.<>]+ object( at 0x[0-9a-f]+)?>$`)

// bestText prefers the plain form, which is the shortest, unless that says nothing.
func bestText(display engine.Display) []byte {
	if plain := display["text/plain"]; !defaultRepr.Match(plain) {
		return plain
	}
	for _, mediaType := range []string{"text/markdown", "application/json", "text/latex", "text/html", "image/svg+xml"} {
		if data := display[mediaType]; data != nil {
			return data
		}
	}
	return display["text/plain"]
}

// A page joins lines of text into one block, up to each image.
type page struct {
	blocks []object
	lines  []string
}

func (p *page) add(words string) {
	if words != "" {
		p.lines = append(p.lines, strings.TrimSuffix(words, "\n"))
	}
}

func (p *page) addBlock(block object) { p.blocks = append(p.finish(), block) }

func (p *page) finish() []object {
	if p.lines != nil {
		p.blocks, p.lines = append(p.blocks, text(strings.Join(p.lines, "\n"))), nil
	}
	return p.blocks
}
