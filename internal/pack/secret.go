package pack

import (
	"maps"
	"regexp"
	"slices"
)

// SigningSecretNames lists, sorted, the secrets that webhooks and handshakes
// are verified with.
func (p *Pack) SigningSecretNames() []string {
	if !p.AcceptsWebhooks() {
		return nil
	}
	schemes := p.Signature.Schemes()
	for _, handshake := range p.Handshakes {
		schemes = append(schemes, handshake.Signature.Schemes()...)
	}
	var names []string
	for _, scheme := range schemes {
		names = append(names, scheme.Secret...)
	}
	return secretSet(names...)
}

// ReadSecretNames lists, sorted, the secrets that records are read with. A
// pack often inherits reads that none of its flows needs.
func (p *Pack) ReadSecretNames() []string {
	needsRecord := func(f Flow) bool { return f.RecordNeed() != RecordNone }
	if !slices.ContainsFunc(slices.Collect(maps.Values(p.Flows)), needsRecord) {
		return nil
	}
	var names []string
	for _, read := range p.Reads {
		credential, _ := p.Credential(read.Credential)
		names = append(names, credential.SecretNames()...)
	}
	return secretSet(names...)
}

// FlowSecretNames lists, sorted, the secrets that flows and databases use.
func (p *Pack) FlowSecretNames() []string {
	var names []string
	for _, database := range p.Databases {
		names = append(names, database.Postgres)
	}
	for _, flow := range p.Flows {
		for _, step := range flow.Steps {
			if step.HTTP != nil {
				credential, _ := p.Credential(step.HTTP.Credential)
				names = append(append(names, step.HTTP.Sign), credential.SecretNames()...)
			}
		}
	}
	return secretSet(names...)
}

// SecretNames lists, sorted, every secret that the pack may ask its processes for.
func (p *Pack) SecretNames() []string {
	return secretSet(slices.Concat(p.SigningSecretNames(), p.ReadSecretNames(), p.FlowSecretNames())...)
}

func secretSet(names ...string) []string {
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

var secretNamePattern = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

func checkSecretNames(c checker, names []string) {
	if len(names) == 0 {
		c.failf("is required: the name of the environment variable or file that holds the secret")
	}
	for i, name := range names {
		checkSecretName(c.at(i), name)
	}
}

// checkSecretName never repeats a bad name, which may be the secret itself.
func checkSecretName(c checker, name string) {
	if !secretNamePattern.MatchString(name) {
		c.failf("must be the name of a secret, such as MY_SECRET, and never its value")
	}
}

// checkOptionalSecrets checks those of the names, by their keys, that are given.
func checkOptionalSecrets(c checker, names map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(names)) {
		if names[key] != "" {
			checkSecretName(c.at(key), names[key])
		}
	}
}
