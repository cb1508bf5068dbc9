// Command kern-build makes an image from a Dockerfile.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"kern/kern-build/internal/builder"
	"kern/kern-build/internal/history"
	"kern/kern-build/internal/image"
	"kern/kern-build/internal/launch"
	"kern/kern-build/internal/layer"
	"kern/kern-build/internal/progress"
	"kern/lib/cli"
	"kern/lib/imagestore"
	"kern/lib/sandbox"
	"kern/lib/userns"
)

var interruptions = []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP}

func main() {
	sandbox.HandleReentry()
	cli.Main(run)
}

// run runs twice: as the launcher of the boxes, and in the user namespace as the builder.
func run(args []string) error {
	o, err := parseOptions(args)
	if err != nil {
		return err
	}
	return userns.RunWith(userns.Options{Mounts: true, Signals: interruptions}, launch.Serve, func(space userns.Space, launcher int) error {
		b := &builder.Builder{Options: o.Options, Launcher: launch.NewClient(launcher), Display: progress.New(progress.Mode(o.progress))}
		in, err := openInputs(o, b)
		if err != nil {
			return err
		}
		ctx := untilInterrupted()
		unix.Umask(0) // the modes in an image must not depend on it
		var line imagestore.Line
		err = layer.With(space, func(store *layer.Store) (err error) {
			if b.Store = store; in.archive != nil {
				if err := in.unpack(ctx, store); err != nil {
					return err
				}
			}
			line, err = build(ctx, b, in)
			return err
		})
		if err != nil {
			return err
		}
		return image.Announce("Built", line)
	})
}

func build(ctx context.Context, b *builder.Builder, in *inputs) (line imagestore.Line, err error) {
	record := &history.Build{Names: b.Names, File: in.filePath, Context: in.contextPath}
	if err := record.Begin(b.Store.State); err != nil {
		return line, err
	}
	if err = in.read(b); err == nil {
		line, err = b.Build(ctx)
	}
	status := history.Succeeded
	if err != nil && ctx.Err() != nil {
		status, err = history.Interrupted, context.Cause(ctx)
	} else if err != nil {
		status = history.Failed
	} else {
		record.ImageID = line.ID
	}
	record.Steps, record.Cached = int(b.Steps.Load()), int(b.Cached.Load())
	if err := record.End(status, err); err != nil {
		b.Display.Notice("kern builds will not show how this one ended: %v", err)
	}
	return line, err
}

// untilInterrupted returns a context whose cause is the error to exit with.
func untilInterrupted() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	received := make(chan os.Signal, 1)
	for _, kind := range interruptions {
		if !signal.Ignored(kind) {
			signal.Notify(received, kind)
		}
	}
	go func() {
		number := int((<-received).(unix.Signal))
		cancel(&cli.Exit{Code: cli.ExitSignalBase + number, Err: errors.New("the build was interrupted; the steps that had finished are cached")})
	}()
	return ctx
}
