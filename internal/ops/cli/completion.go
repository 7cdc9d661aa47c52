package cli

import "fmt"

// Each script has the shell call the program with COMP_LINE set, which Run answers.
var completionScripts = map[string]string{
	"bash": "complete -o default -C sluice sluice",
	"zsh":  "autoload -U +X bashcompinit && bashcompinit\ncomplete -o default -C sluice sluice",
	"fish": "complete -c sluice -a '(env COMP_LINE=(commandline -cp) sluice)'",
}

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (*completionCommand) Help() string {
	return `Examples:

  source <(sluice completion bash)
  sluice completion fish | source`
}

func (c *completionCommand) Run(term *Terminal) error {
	_, err := fmt.Fprintln(term.Out, completionScripts[c.Shell])
	return err
}
