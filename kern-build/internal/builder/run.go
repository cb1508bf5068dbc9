package builder

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"kern/kern-build/internal/launch"
	"kern/kern-build/internal/layer"
	"kern/kern-build/internal/source"
	"kern/lib/boxroot"
	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/imagestore"
)

// scriptDir is where a heredoc with a #! line is, as in Docker.
const scriptDir = "/dev/pipes/"

// A running is a RUN.
type running struct {
	*stage
	command  []string
	script   string // the content of the file that command runs, if any
	network  launch.Network
	mounts   []*mount
	followed bool // by another in its stage

	box        launch.Box
	secretEnv  []string
	closeLater []func()
}

// A mount is one of a RUN's, with an absolute target.
type mount struct {
	instructions.Mount
	supply supply
	files  []source.Match // if they come from a folder
}

func (s *stage) newRun(c *instructions.RunCommand) (job, error) {
	j := &running{stage: s, network: s.Network}
	for _, command := range s.Commands {
		if run, ok := command.(*instructions.RunCommand); ok {
			j.followed = run != c
		}
	}
	if own := launch.Network(instructions.GetNetwork(c)); own == launch.Host && s.Network != launch.Host {
		return nil, errors.New("the step asks for the host's network; allow that with --network host")
	} else if own == launch.None {
		j.network = own
	}
	for _, m := range instructions.GetMounts(c) {
		added := &mount{Mount: *m}
		if err := j.complete(added); err != nil {
			return nil, err
		}
		j.mounts = append(j.mounts, added)
	}
	if j.command = s.image.CommandLine(j.takeHeredocs(c.ShellDependantCmdLine)); len(j.command) == 0 {
		return nil, errors.New("there is no command")
	}
	return j, nil
}

// takeHeredocs returns the command line with its heredocs as the shell wants them. One that stands alone is the script.
func (j *running) takeHeredocs(line instructions.ShellDependantCmdLine) instructions.ShellDependantCmdLine {
	if len(line.Files) == 0 {
		return line
	}
	text, first := strings.Join(line.CmdLine, " "), line.Files[0]
	if parser.MustParseHeredoc(text) == nil {
		for _, file := range line.Files {
			text += "\n" + file.Data + file.Name
		}
	} else {
		if text = first.Data; first.Chomp {
			text = parser.ChompHeredocContent(text)
		}
		if strings.HasPrefix(text, "#!") {
			j.script = text
			return instructions.ShellDependantCmdLine{CmdLine: []string{scriptDir + path.Base("/"+first.Name)}}
		}
	}
	return instructions.ShellDependantCmdLine{CmdLine: []string{text}, PrependShell: true}
}

func (j *running) describe(hash io.Writer) {
	config := &j.image.Config
	fmt.Fprintf(hash, "%q %q %q %q %q %s\n", j.command, j.script, j.variables(), config.User, config.WorkingDir, j.network)
	for _, m := range j.mounts {
		// Of a secret only that there is one: a step that did without must not stand for one that has it.
		_, given := j.Secrets[m.CacheID]
		fmt.Fprintf(hash, "%s %q %q %q %t %d %v %o %q %t\n", m.Type, m.Source, m.Target, m.CacheID, m.ReadOnly, m.SizeLimit,
			m.owner(), m.mode(0), valueOr(m.Env, ""), given && m.Type == instructions.MountTypeSecret)
	}
}

func (j *running) identify(hash, output io.Writer) (settled bool, err error) {
	settled = true
	for _, m := range j.mounts {
		if m.Type != instructions.MountTypeBind && m.From == "" {
			continue
		}
		if m.supply, err = j.findSupply(m.From, output); err != nil {
			return false, err
		}
		if fmt.Fprintln(hash, m.supply.layers.ChainID()); m.supply.folder != nil {
			listed := time.Now()
			match, err := m.supply.folder.FindOne(m.Source)
			if err != nil {
				return false, err
			}
			m.files = []source.Match{match}
			settled = identifyAll(hash, m.files, listed) && settled
		}
	}
	return settled, nil
}

func (j *running) read(hash, _ io.Writer) error {
	for _, m := range j.mounts {
		fmt.Fprintln(hash, m.supply.layers.ChainID())
		if err := j.readAll(hash, m.files); err != nil {
			return err
		}
	}
	return nil
}

func (j *running) make(below layer.Stack, output io.Writer) (*imagestore.Layer, error) {
	defer j.close()
	account, err := j.findAccount(j.image.Config.User)
	if err != nil {
		return nil, err
	}
	root, err := boxroot.Layers(j.Store.State, below, j.Store.Space.Map)
	if err != nil {
		return nil, err
	}
	j.box = launch.Box{Network: j.network, Hosts: j.Hosts, Layers: below, Platform: j.image.OS + "/" + j.image.Architecture, Followed: j.followed}
	if j.box.Dir, err = j.Store.TempDir(); err != nil {
		return nil, err
	} else if err := j.prepareMounts(); err != nil {
		return nil, err
	}
	j.box.Process = boxspec.Process{
		Args: j.command, Workdir: j.image.Path("."), User: account.Within(j.Store.Space.Map),
		Env: boxspec.MergeEnv([]string{"HOME=" + account.Home}, j.proxies(), j.variables(), j.secretEnv),
	}
	if err := j.Launcher.Run(j.ctx, &j.box, output); err != nil {
		return nil, err
	}
	upper := filepath.Join(j.box.Dir, boxstore.UpperDir)
	if err := layer.RemoveStubs(upper, root.Files, j.box.Targets()); err != nil {
		return nil, err
	}
	return j.Store.Add(upper, below, layer.Owners{Creator: account.Owner})
}

func (j *running) history() string {
	words := []string{"RUN"}
	if len(j.args) > 0 {
		words = append(append(words, fmt.Sprint("|", len(j.args))), j.args...)
	}
	return strings.Join(append(words, cmp.Or(j.script, strings.Join(j.command, " "))), " ")
}

func (j *running) close() {
	for _, release := range j.closeLater {
		release()
	}
	j.closeLater = nil
}
