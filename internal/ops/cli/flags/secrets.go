package flags

import "github.com/sluice/sluice/internal/secret"

// SecretSource say where a command finds secrets.
type SecretSource struct {
	Secrets string `env:"SLUICE_SECRETS" placeholder:"DIR" help:"A folder with one file for each secret. The environment comes first."`
}

// Source looks in the environment, and then in the folder.
func (f SecretSource) Source() secret.Source { return secret.Source{Dir: f.Secrets} }
