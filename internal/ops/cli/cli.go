// Package cli is the command line of Sluice's programs.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"

	"github.com/sluice/sluice/internal/app"
	"github.com/sluice/sluice/internal/ops/control"
)

// commands is the `sluice` program.
type commands struct {
	Init    initCommand     `cmd:"" help:"Write a working pack for a vendor."`
	Send    sendCommand     `cmd:"" help:"Post a signed test webhook."`
	Pack    packCommand     `cmd:"" help:"Check, try, test and install packs."`
	Account accountCommands `cmd:"" help:"Add, list and remove customers' accounts."`
	Up      upCommand       `cmd:"" help:"Run every role in one process, on an embedded NATS server."`

	Status statusCommand `cmd:"" group:"Look" help:"Show rates, backlog, dead letters, quotas and replicas."`
	Doctor doctorCommand `cmd:"" group:"Look" help:"Check the server, replicas, secrets, store and flows."`
	Tail   tailCommand   `cmd:"" group:"Look" help:"Watch events' outcomes as they happen."`
	Object objectCommand `cmd:"" group:"Look" help:"Show an object's events, how each ended, and its sync state."`
	Events eventsCommand `cmd:"" group:"Look" help:"Search the retained events."`
	Event  eventCommand  `cmd:"" group:"Look" help:"Show one event with its payload."`

	DLQ     dlqCommands    `cmd:"" group:"Mend" name:"dlq" help:"List, show, replay and discard dead letters."`
	Replay  replayCommand  `cmd:"" group:"Mend" help:"Run retained or unrouted events again."`
	Job     jobCommand     `cmd:"" group:"Mend" help:"Follow or cancel a replay, a discard or an erasure."`
	Pause   pauseCommand   `cmd:"" group:"Mend" help:"Stop the runs of a namespace, flow or account."`
	Resume  resumeCommand  `cmd:"" group:"Mend" help:"Lift a pause."`
	Erase   eraseCommand   `cmd:"" group:"Mend" help:"Erase an object's or an account's data."`
	Backup  backupCommand  `cmd:"" group:"Mend" help:"Write the whole state to a file."`
	Restore restoreCommand `cmd:"" group:"Mend" help:"Make a store from a backup."`

	Completion completionCommand `cmd:"" help:"Print a shell's completion script."`
	Version    versionCommand    `cmd:"" help:"Print the version."`
}

// A Terminal is where a command reads and writes.
type Terminal struct {
	In       io.Reader
	Out, Err io.Writer
}

// Exit codes.
const (
	exitFailed = 1
	exitUsage  = 2
)

// Main runs the named program with the process's arguments, and exits. The
// first interrupt or SIGTERM asks it to finish; a second one ends it.
func Main(program string) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(Run(ctx, program, os.Args[1:], &Terminal{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}

// Run runs the named program and returns its exit code.
func Run(ctx context.Context, program string, args []string, term *Terminal) int {
	grammar, description := grammarOf(program)
	helped := false
	parser := kong.Must(grammar,
		kong.Name(program), kong.Description(description),
		kong.Writers(term.Out, term.Err), kong.Exit(func(int) { helped = true }),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.BindTo(ctx, (*context.Context)(nil)), kong.Bind(term),
		kong.Vars{
			"version": program + " " + app.Version(), "packs": app.DefaultPacks, "data": app.DefaultData,
			"listen": app.DefaultListen, "admin": app.DefaultAdmin, "natsListen": app.DefaultNATSListen,
		},
	)
	if kongplete.Complete(parser); helped {
		return 0
	}
	if len(args) == 0 && program == "sluice" {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if helped {
		return 0
	} else if err != nil {
		fmt.Fprintf(term.Err, "%s: %v (see --help)\n", program, err)
		return exitUsage
	}
	if err := command.Run(); err != nil {
		if !errors.Is(err, errReported) {
			fmt.Fprintf(term.Err, "%s: %v\n", program, err)
		}
		if refusal, ok := errors.AsType[*control.Error](err); ok && refusal.Code == control.CodeBadRequest {
			return exitUsage
		}
		return exitFailed
	}
	return 0
}

// errReported fails a command that has already said why.
var errReported = errors.New("failed")

func grammarOf(program string) (grammar any, description string) {
	switch program {
	case "ingest":
		return &ingestCommand{}, "Verifies and maps webhooks and producers' messages, and stores them."
	case "dispatch":
		return &dispatchCommand{}, "Claims stored events, routes them, reads their records and invokes their flows."
	case "flowrunner":
		return &flowrunnerCommand{}, "Runs flows for dispatchers."
	}
	return &commands{}, "Sluice takes vendors' webhooks to your flows, and loses none."
}

type versionCommand struct{}

func (versionCommand) Run(term *Terminal) error {
	_, err := fmt.Fprintln(term.Out, "sluice", app.Version())
	return err
}
