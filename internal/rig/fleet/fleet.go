// Package fleet runs Sluice's programs and stock NATS servers as real
// processes on loopback, for benchmarks, chaos runs and tests.
package fleet

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"github.com/sluice/sluice/internal/rig/port"
	"github.com/sluice/sluice/internal/rig/volatile"
)

const (
	commands   = "github.com/sluice/sluice/cmd/..."
	natsServer = "github.com/nats-io/nats-server/v2"
)

// Build compiles Sluice's programs and the pinned nats-server, and returns
// their folder. It must run inside the module. The folder is always the same
// one, so that a program which is up to date is not linked again.
func Build(ctx context.Context) (string, error) {
	return build(ctx, func(bin string) error {
		args := []string{"build", "-buildvcs=false", "-o", bin + "/", commands, natsServer}
		_, err := output(exec.CommandContext(ctx, "go", args...)) //nolint:gosec // our own module
		return err
	})
}

// BuildVolatileNATS adds to [Build]'s folder the server that [Fleet.StartVolatileNATS] starts.
func BuildVolatileNATS(ctx context.Context) error {
	_, err := build(ctx, func(bin string) error {
		return volatile.BuildNATS(ctx, filepath.Join(bin, volatileServer), filepath.Join(bin, "_volatile"))
	})
	return err
}

func build(ctx context.Context, compile func(bin string) error) (string, error) {
	goMod, err := output(exec.CommandContext(ctx, "go", "env", "GOMOD"))
	if err != nil {
		return "", err
	}
	bin := filepath.Join(filepath.Dir(strings.TrimSpace(goMod)), "bin", "fleet")
	if err := os.MkdirAll(bin, 0o750); err != nil {
		return "", err
	}
	// Several packages' tests may build at once.
	lock := flock.New(filepath.Join(bin, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	return bin, compile(bin)
}

// output runs cmd. What it wrote to standard error goes into its error.
func output(cmd *exec.Cmd) (string, error) {
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return string(out), fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, bytes.TrimSpace(complaint.Bytes()))
	}
	return string(out), nil
}

// A Fleet is a set of processes that share a folder. It is safe for concurrent
// use. On Linux they die with the process that started them.
type Fleet struct {
	bin, dir string

	mu        sync.Mutex
	processes []*Process
	ports     []port.Port
	counts    map[string]int // by program
	natsURL   string
}

// New returns a fleet of the programs in bin. Each process gets a data folder
// and a log in dir, which the caller removes.
func New(bin, dir string) *Fleet { return &Fleet{bin: bin, dir: dir, counts: map[string]int{}} }

// Close kills whatever still runs, and releases the ports.
func (f *Fleet) Close() {
	for _, p := range slices.Backward(f.Processes()) {
		p.Kill()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range f.ports {
		p.Release()
	}
	f.ports = nil
}

// reserve returns n ports that are the fleet's until it is closed.
func (f *Fleet) reserve(n int) ([]port.Port, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for range n {
		reserved, err := port.Reserve()
		if err != nil {
			return nil, err
		}
		f.ports = append(f.ports, reserved)
	}
	return slices.Clone(f.ports[len(f.ports)-n:]), nil
}

// Processes returns all that were ever started, oldest first.
func (f *Fleet) Processes() []*Process {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.processes)
}

// A Command is a program and what it is run with.
type Command struct {
	// Program is the name of a built program, or an absolute path.
	Program string
	Args    []string
	// Env adds NAME=value pairs. The caller's own SLUICE_ and NATS_ variables
	// are not passed on.
	Env []string
	// Input is its standard input.
	Input string
}

// Start starts `sluice up`, a role or another program that reads their
// SLUICE_ variables, and waits until it is ready. It gets its own ports and
// data folder, its name in FLEET_PROCESS, and the fleet's NATS servers if
// [Fleet.StartNATS] has run.
func (f *Fleet) Start(ctx context.Context, c Command) (*Process, error) {
	ports, err := f.reserve(3)
	if err != nil {
		return nil, err
	}
	admin, webhooks, embedded := ports[0].Address(), ports[1].Address(), ports[2].Address()
	p := f.add(c)
	p.Admin, p.Webhooks, p.readyPath = "http://"+admin, "http://"+webhooks, "/readyz"
	p.command.Env = append([]string{
		"FLEET_PROCESS=" + p.Name, "SLUICE_DATA=" + p.Data,
		"SLUICE_ADMIN=" + admin, "SLUICE_LISTEN=" + webhooks, "SLUICE_NATS_LISTEN=" + embedded,
	}, p.command.Env...)
	if err := p.Start(); err != nil {
		return nil, err
	}
	return p, p.AwaitReady(ctx)
}

// StartReplicas is like Start, for n processes side by side.
func (f *Fleet) StartReplicas(ctx context.Context, n int, c Command) ([]*Process, error) {
	replicas := make([]*Process, n)
	return replicas, each(n, func(i int) (err error) {
		replicas[i], err = f.Start(ctx, c)
		return err
	})
}

// Run runs a command such as `sluice pack apply` against the fleet's NATS
// servers, and returns its standard output.
func (f *Fleet) Run(ctx context.Context, c Command) (string, error) {
	return output(f.resolve(c).cmd(ctx))
}

// Apply installs a pack, given as YAML, with `sluice pack apply`. That command
// also makes the store, so env may hold the store's settings.
func (f *Fleet) Apply(ctx context.Context, pack string, env ...string) error {
	dir, err := os.MkdirTemp(f.dir, "packs-")
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "pack.yaml"), []byte(pack), 0o600); err != nil {
		return err
	}
	_, err = f.Run(ctx, Command{Program: "sluice", Args: []string{"pack", "apply", dir}, Env: env})
	return err
}

// add names a process, and does not start it.
func (f *Fleet) add(c Command) *Process {
	c = f.resolve(c)
	f.mu.Lock()
	defer f.mu.Unlock()
	program := filepath.Base(c.Program)
	f.counts[program]++
	name := fmt.Sprint(program, "-", f.counts[program])
	p := &Process{Name: name, Data: filepath.Join(f.dir, name), command: c}
	f.processes = append(f.processes, p)
	return p
}

func (f *Fleet) resolve(c Command) Command {
	if !filepath.IsAbs(c.Program) {
		c.Program = filepath.Join(f.bin, c.Program)
	}
	c.Env = append([]string{"SLUICE_NATS=" + f.NATSURL()}, c.Env...)
	return c
}

func (c Command) cmd(ctx context.Context) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.Program, c.Args...) //nolint:gosec // the caller's own programs
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "SLUICE_") || strings.HasPrefix(pair, "NATS_")
	}), c.Env...)
	if c.Input != "" {
		cmd.Stdin = strings.NewReader(c.Input)
	}
	return cmd
}
