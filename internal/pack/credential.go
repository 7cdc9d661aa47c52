package pack

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Credential is a way into one API: its address, how calls prove who they
// are, and how many are allowed. It holds names of secrets, never values.
type Credential struct {
	BaseURL   string            `json:"baseUrl,omitempty" doc:"The address to which a request's path is added. An account may have its own."`
	SecretURL string            `json:"secretUrl,omitempty" doc:"In place of baseUrl: the name of a secret that holds the address, as for a chat hook."`
	Per       string            `json:"per,omitempty" doc:"'account' gives each account its own secrets, address, batches and quota."`
	Bearer    string            `json:"bearer,omitempty" doc:"The name of a secret to send as a bearer token."`
	Headers   map[string]string `json:"headers,omitempty" doc:"Headers to send, each with the name of the secret that holds its value."`
	Basic     *Basic            `json:"basic,omitempty" doc:"HTTP basic authentication."`
	OAuth2    *OAuth2           `json:"oauth2,omitempty" doc:"Access tokens from an OAuth 2 server."`
	Limits    map[string]Limits `json:"limits,omitempty" doc:"By endpoint class, a limit such as 100/10s or a list of them. Calls that name no class are in the class 'default'."`
	Outcomes  []Outcome         `json:"outcomes,omitempty" doc:"How to read the replies to all calls with this credential, after a request's own rules."`
}

// Basic names the secrets of HTTP basic authentication.
type Basic struct {
	Username string `json:"username" doc:"The name of the secret that holds the user name."`
	Password string `json:"password,omitempty" doc:"The name of the secret that holds the password. Without one the password is empty."`
}

// OAuth2 says how access tokens are obtained.
type OAuth2 struct {
	TokenURL     string   `json:"tokenUrl" doc:"The token endpoint, or its path on the credential's host."`
	ClientID     string   `json:"clientId" doc:"The name of the secret that holds the client id."`
	ClientSecret string   `json:"clientSecret,omitempty" doc:"The name of the secret that holds the client secret."`
	ClientAuth   string   `json:"clientAuth,omitempty" doc:"Where the client id and secret go: 'body' (the default) or 'basic'."`
	RefreshToken string   `json:"refreshToken,omitempty" doc:"The name of the secret that holds the first refresh token. Without one, the client credentials grant is used."`
	Scopes       []string `json:"scopes,omitempty" doc:"The scopes to ask for in the client credentials grant."`
	Header       string   `json:"header,omitempty" doc:"A header that carries the bare access token, in place of Authorization."`
}

// CanonicalID identifies a credential in every pack and replica. Names that
// differ in letter case have the same one.
func CanonicalID(namespace, credential string) string {
	return namespace + "/" + strings.ToLower(credential)
}

// Credential finds a credential by its name in any letter case.
func (p *Pack) Credential(name string) (Credential, bool) {
	for declared, credential := range p.Credentials {
		if CanonicalID(p.Namespace, declared) == CanonicalID(p.Namespace, name) {
			return credential, true
		}
	}
	return Credential{}, false
}

// PerAccount says whether each account has its own secrets and quota.
func (cr Credential) PerAccount() bool { return cr.Per == "account" }

// AccountSecretNames lists the secrets that each account must have, sorted.
func (cr Credential) AccountSecretNames() []string {
	if !cr.PerAccount() {
		return nil
	}
	return cr.holderSecretNames()
}

// ClientSecretNames lists the secrets of the OAuth 2 client. They are the
// operator's, unless an account brings its own.
func (cr Credential) ClientSecretNames() []string {
	if cr.OAuth2 == nil {
		return nil
	}
	return secretSet(cr.OAuth2.ClientID, cr.OAuth2.ClientSecret)
}

// SecretNames lists the secrets that the operator supplies to the process.
func (cr Credential) SecretNames() []string {
	if cr.PerAccount() {
		return cr.ClientSecretNames()
	}
	return secretSet(append(cr.holderSecretNames(), cr.ClientSecretNames()...)...)
}

// holderSecretNames lists the secrets that say on whose behalf a call is made.
func (cr Credential) holderSecretNames() []string {
	names := append(slices.Collect(maps.Values(cr.Headers)), cr.Bearer, cr.SecretURL)
	if cr.Basic != nil {
		names = append(names, cr.Basic.Username, cr.Basic.Password)
	}
	if cr.OAuth2 != nil {
		names = append(names, cr.OAuth2.RefreshToken)
	}
	return secretSet(names...)
}

// ParseAddress parses an absolute HTTP or HTTPS URL. Its errors do not repeat
// the URL, which may be a secret.
func ParseAddress(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("want an address such as https://api.example.com")
	case u.User != nil:
		return nil, errors.New("an address cannot hold a user or password; use a credential's basic")
	case u.Fragment != "":
		return nil, errors.New("an address cannot hold a # part")
	case strings.ContainsFunc(u.Host, func(r rune) bool { return r > '~' }):
		return nil, errors.New("write an international host name in its xn-- form")
	case strings.Contains(u.RawQuery, " "):
		return nil, errors.New("write a space in an address as %20")
	}
	if _, port, err := net.SplitHostPort(u.Host); err == nil {
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return nil, errors.New("the port must be a number up to 65535")
		}
	}
	return u, nil
}

func checkCredentials(c checker, credentials map[string]Credential) {
	declared := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(credentials)) {
		id := CanonicalID(c.pack.Namespace, name)
		if twin, ok := declared[id]; ok {
			c.at(name).failf("is the same credential as %q, since names ignore letter case", twin)
		}
		declared[id] = name
		credentials[name].check(c.at(name))
	}
}

func (cr Credential) check(c checker) {
	if cr.Per != "" && !cr.PerAccount() {
		c.at("per").failf("want account, not %q", cr.Per)
	}
	if cr.BaseURL != "" {
		if strings.Contains(cr.BaseURL, "{!") {
			c.at("baseUrl").failf("cannot hold a formula: a host is never taken from an event")
		} else if _, err := ParseAddress(cr.BaseURL); err != nil {
			c.at("baseUrl").failf("%v", err)
		}
		if cr.SecretURL != "" {
			c.at("secretUrl").failf("give baseUrl or secretUrl, not both")
		}
	}
	if cr.Bearer != "" && (cr.Basic != nil || cr.OAuth2 != nil) || cr.Basic != nil && cr.OAuth2 != nil {
		c.failf("give only one of bearer, basic and oauth2")
	}
	for _, name := range slices.Sorted(maps.Keys(cr.Headers)) {
		checkHeaderName(c.at("headers", name), name)
		checkSecretName(c.at("headers", name), cr.Headers[name])
	}
	checkOptionalSecrets(c, map[string]string{"bearer": cr.Bearer, "secretUrl": cr.SecretURL})
	if cr.Basic != nil {
		checkSecretName(c.at("basic", "username"), cr.Basic.Username)
		checkOptionalSecrets(c.at("basic"), map[string]string{"password": cr.Basic.Password})
	}
	if cr.OAuth2 != nil {
		cr.OAuth2.check(c.at("oauth2"), cr)
	}
	for _, class := range slices.Sorted(maps.Keys(cr.Limits)) {
		cr.Limits[class].check(c.at("limits", class))
	}
	checkOutcomes(c.at("outcomes"), cr.Outcomes)
}

func (cr Credential) hasAddress() bool {
	return cr.BaseURL != "" || cr.SecretURL != "" || cr.PerAccount()
}

func (o *OAuth2) check(c checker, cr Credential) {
	if !strings.HasPrefix(o.TokenURL, "/") {
		if _, err := ParseAddress(o.TokenURL); err != nil {
			c.at("tokenUrl").failf("%v", err)
		}
	} else if !cr.hasAddress() {
		c.at("tokenUrl").failf("a path needs the credential's baseUrl")
	}
	if o.ClientID == "" {
		c.at("clientId").failf("is required")
	}
	checkOptionalSecrets(c, map[string]string{
		"clientId": o.ClientID, "clientSecret": o.ClientSecret, "refreshToken": o.RefreshToken,
	})
	if o.ClientSecret == "" && o.RefreshToken == "" {
		c.at("clientSecret").failf("is required without a refreshToken")
	}
	if o.ClientAuth != "" && o.ClientAuth != "body" && o.ClientAuth != "basic" {
		c.at("clientAuth").failf("want body or basic, not %q", o.ClientAuth)
	}
	if o.Header != "" {
		checkHeaderName(c.at("header"), o.Header)
	}
}

// The bounds of a Limit.
const (
	maxLimitCalls = 1_000_000_000
	minLimitPer   = 100 * time.Millisecond
	maxLimitPer   = 31 * 24 * time.Hour
)

// A Limit allows at most Calls calls in any period of length Per. It is
// written as 100/10s.
type Limit struct {
	Calls int
	Per   time.Duration
}

func (l Limit) String() string { return fmt.Sprintf("%d/%s", l.Calls, l.Per) }

// MarshalText implements [encoding.TextMarshaler].
func (l Limit) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (l *Limit) UnmarshalText(text []byte) error {
	count, period, _ := strings.Cut(string(text), "/")
	calls, callsErr := strconv.Atoi(strings.TrimSpace(count))
	per, perErr := time.ParseDuration(strings.TrimSpace(period))
	switch {
	case callsErr != nil || perErr != nil:
		return fmt.Errorf("%q is not a limit such as 100/10s or 250000/24h", text)
	case calls < 1 || calls > maxLimitCalls:
		return fmt.Errorf("limit %q must allow from 1 to %d calls", text, maxLimitCalls)
	case per < minLimitPer || per > maxLimitPer:
		return fmt.Errorf("the period of limit %q must be from %s to %s", text, minLimitPer, maxLimitPer)
	}
	*l = Limit{Calls: calls, Per: per}
	return nil
}

// Limits are windows that all apply at once.
type Limits []Limit

func (ls Limits) check(c checker) {
	if ls == nil {
		c.failf("want a limit such as 100/10s, or write [] for no limit")
	}
	seen := map[time.Duration]bool{}
	for i, limit := range ls {
		if seen[limit.Per] {
			c.at(i).failf("two limits have the period %s", limit.Per)
		}
		seen[limit.Per] = true
	}
}
