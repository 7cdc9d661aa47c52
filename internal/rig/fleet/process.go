package fleet

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/rig/volatile"
)

const pollEvery = 20 * time.Millisecond

// probes keeps no connection, since its servers come and go.
var probes = &http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// A Process is one member of a fleet. It keeps its ports and files over restarts.
type Process struct {
	// Name is its program's and a number, such as "dispatch-2".
	Name string
	// Data is its data folder. Its log is beside that.
	Data string
	// Admin is the URL of its admin port, or of a NATS server's monitoring port.
	Admin string
	// Webhooks is the URL, without /hooks/, of one that plays ingest.
	Webhooks string
	// NATS is a NATS server's URL for clients.
	NATS string

	command   Command
	readyPath string
	undo      string // a volatile server's folder of undo logs
	life      atomic.Pointer[life]
}

// A life lasts from one start to its exit.
type life struct {
	process *os.Process
	exited  chan struct{}
	// These are set before exited closes.
	err   error
	state *os.ProcessState
}

// Start starts a process that has exited. It does not wait until it is ready.
func (p *Process) Start() error {
	log, err := os.OpenFile(p.logFile(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := p.command.cmd(context.Background())
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, dieWithParent()
	started := make(chan error)
	go func() {
		// The kernel takes this thread for the parent, so it must outlive the child.
		runtime.LockOSThread()
		if err := cmd.Start(); err != nil {
			started <- fmt.Errorf("start %s: %w", p.Name, err)
			return
		}
		l := &life{process: cmd.Process, exited: make(chan struct{})}
		p.life.Store(l)
		started <- nil
		l.err = cmd.Wait()
		l.state = cmd.ProcessState
		close(l.exited)
	}()
	return <-started
}

// Ready asks the process once, and returns why it is not ready.
func (p *Process) Ready(ctx context.Context) error {
	_, err := get(ctx, p.Admin+p.readyPath)
	return err
}

// Metrics returns a role's metrics, in Prometheus's text format.
func (p *Process) Metrics(ctx context.Context) (string, error) {
	text, err := get(ctx, p.Admin+"/metrics")
	return string(text), err
}

// AwaitReady waits until the process is ready. It fails if that exits first.
func (p *Process) AwaitReady(ctx context.Context) error {
	for {
		err := p.Ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.Exited():
			return fmt.Errorf("%s exited before it was ready (%s): %s", p.Name, p.life.Load().state, p.lastLine())
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w; its log ends: %s", p.Name, err, p.lastLine())
		case <-time.After(pollEvery):
		}
	}
}

// Exited closes when the process that was last started has exited.
func (p *Process) Exited() <-chan struct{} { return p.life.Load().exited }

// Stop sends SIGTERM, and waits for a clean exit.
func (p *Process) Stop(ctx context.Context) error {
	l := p.signal(syscall.SIGTERM)
	select {
	case <-l.exited:
		if l.err != nil {
			return fmt.Errorf("stop %s: %w; its log ends: %s", p.Name, l.err, p.lastLine())
		}
		return nil
	case <-ctx.Done():
		return fmt.Errorf("stop %s: %w", p.Name, ctx.Err())
	}
}

// Kill sends SIGKILL, and waits for the exit.
func (p *Process) Kill() {
	if l := p.signal(syscall.SIGKILL); l != nil {
		<-l.exited
	}
}

// CutPower kills a server of [Fleet.StartVolatileNATS], and drops what it had not flushed.
func (p *Process) CutPower() error {
	p.Kill()
	return volatile.Cut(p.Data, p.undo)
}

// FlushDisk makes what such a server has written so far safe from [Process.CutPower].
func (p *Process) FlushDisk() error { return volatile.Flush(p.undo) }

// Freeze sends SIGSTOP.
func (p *Process) Freeze() { p.signal(syscall.SIGSTOP) }

// Thaw sends SIGCONT.
func (p *Process) Thaw() { p.signal(syscall.SIGCONT) }

func (p *Process) signal(signal os.Signal) *life {
	l := p.life.Load()
	if l != nil {
		_ = l.process.Signal(signal) // it has exited already
	}
	return l
}

func (p *Process) logFile() string { return p.Data + ".log" }

// Log returns all that the process has written, over all its starts.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.logFile())
	if err != nil {
		return err.Error()
	}
	return string(log)
}

func (p *Process) lastLine() string {
	log := strings.TrimSpace(p.Log())
	return log[strings.LastIndexByte(log, '\n')+1:]
}

// Usage is what a process has taken since its last start.
type Usage struct {
	// CPU is user and system time together.
	CPU time.Duration
	// Memory and PeakMemory are resident bytes.
	Memory, PeakMemory uint64
}

// Usage measures a running process. It needs Linux's /proc.
func (p *Process) Usage() (Usage, error) {
	proc, err := procfs.NewProc(p.life.Load().process.Pid)
	if err != nil {
		return Usage{}, err
	}
	stat, err := proc.Stat()
	if err != nil {
		return Usage{}, err
	}
	status, err := proc.NewStatus()
	return Usage{time.Duration(stat.CPUTime() * float64(time.Second)), status.VmRSS, status.VmHWM}, err
}

// get returns the body of a 200.
func get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := probes.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(body))
	}
	return body, err
}

// each calls do for 0 to n-1 side by side, and returns the first error.
func each(n int, do func(i int) error) error {
	var group errgroup.Group
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}
