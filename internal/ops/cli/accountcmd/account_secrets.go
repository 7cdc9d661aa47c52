package accountcmd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	xterm "golang.org/x/term"

	"github.com/sluice/sluice/internal/ops/cli/ui"
	"github.com/sluice/sluice/internal/pack"
)

// readAccountSecrets never takes a value from the command line or the
// environment, where others could see it or another account's could linger.
func readAccountSecrets(
	ctx context.Context, term *ui.Terminal, credential pack.Credential,
) (secrets map[string]string, err error) {
	required, optional := credential.AccountSecretNames(), credential.ClientSecretNames()
	if file, ok := term.In.(*os.File); ok && ui.IsTerminal(file) {
		secrets, err = askSecrets(ctx, int(file.Fd()), term.Err, required, optional)
	} else {
		secrets, err = scanSecrets(term.In, slices.Concat(required, optional))
	}
	if err != nil {
		return nil, err
	}
	for _, name := range required {
		if secrets[name] == "" {
			return nil, fmt.Errorf("the secret %s is missing: give a line %s=value on standard input", name, name)
		}
	}
	return secrets, nil
}

func askSecrets(
	ctx context.Context, terminal int, prompts io.Writer, required, optional []string,
) (map[string]string, error) {
	secrets := map[string]string{}
	for i, name := range slices.Concat(required, optional) {
		fmt.Fprint(prompts, name)
		if i >= len(required) {
			fmt.Fprint(prompts, " (empty to use Sluice's own)")
		}
		fmt.Fprint(prompts, ": ")
		value, err := readHidden(ctx, terminal)
		fmt.Fprintln(prompts)
		if err != nil {
			return nil, err
		}
		secrets[name] = strings.TrimSpace(string(value))
	}
	return secrets, nil
}

// readHidden reads a line unseen. An interrupt leaves the terminal as it was.
func readHidden(ctx context.Context, terminal int) ([]byte, error) {
	state, err := xterm.GetState(terminal)
	if err != nil {
		return nil, err
	}
	var line []byte
	read := make(chan error, 1)
	go func() {
		var err error
		line, err = xterm.ReadPassword(terminal)
		read <- err
	}()
	select {
	case err := <-read:
		return line, err
	case <-ctx.Done():
		return nil, errors.Join(errors.New("interrupted"), xterm.Restore(terminal, state))
	}
}

func scanSecrets(in io.Reader, names []string) (map[string]string, error) {
	secrets := map[string]string{}
	lines := bufio.NewScanner(in)
	for number := 1; lines.Scan(); number++ {
		line := strings.TrimSpace(strings.TrimPrefix(lines.Text(), "\ufeff"))
		if line == "" || line[0] == '#' {
			continue
		}
		name, value, _ := strings.Cut(line, "=")
		name = strings.TrimSpace(name)
		if !slices.Contains(names, name) {
			// The line is not shown, since it may be a bare secret.
			return nil, fmt.Errorf("line %d of standard input: want NAME=value, with one of the names %s",
				number, strings.Join(names, ", "))
		}
		secrets[name] = unquote(strings.TrimSpace(value))
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("read standard input: %w", err)
	}
	return secrets, nil
}

// unquote drops the quotes that a .env file may put around a value.
func unquote(value string) string {
	if last := len(value) - 1; last > 0 && value[0] == value[last] && (value[0] == '"' || value[0] == '\'') {
		return value[1:last]
	}
	return value
}
