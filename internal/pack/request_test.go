package pack_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/pack"
)

func parseCallout(credential, read string) (*pack.Pack, error) {
	return pack.Parse("crm.yaml", fmt.Appendf(nil,
		"namespace: crm\nwebhook: false\ncredentials: {api: {%s}}\nreads: {contact: {%s}}\n", credential, read))
}

func TestMistakesInCallsNameTheirCause(t *testing.T) {
	const base, get = `baseUrl: "https://api.test"`, `credential: API, http: {path: /a}`
	for _, c := range []struct{ credential, read, want string }{
		{`baseUrl: "api.test"`, get, "want an address"},
		{`baseUrl: "https://me:word@api.test"`, get, "cannot hold a user"},
		{`baseUrl: "https://api.test:99999"`, get, "port"},
		{`baseUrl: "https://{!account}.test"`, get, "never taken from an event"},
		{base + `}, API: {`, get, "ignore letter case"},
		{base + `, per: user`, get, "want account"},
		{base + `, bearer: A, basic: {username: B}`, get, "only one of"},
		{base + `, oauth2: {tokenUrl: /t, clientId: A}`, get, "clientSecret"},
		{base + `, limits: {a: 100/s}`, get, "such as 100/10s"},
		{base + `, limits: {a: 100}`, get, "such as 100/10s"},
		{base + `, limits: {a: 0/1s}`, get, "from 1 to"},
		{base + `, limits: {a: [1/60s, 2/1m]}`, get, "two limits"},
		{base + `, limits: {a: 5/1s}`, get + `, endpointClass: b`, `none for "b"`},
		{base + `, limits: {a: 5/1s}`, get, "reads.contact.endpointClass: is required"},
		{base + `, limits: {default: 5/1s}`, get + `, cost: 6`, "never fit"},
		{base + `, outcomes: [{then: ok}]`, get, "needs a status or a when"},
		{base + `, outcomes: [{status: 200, then: good}]`, get, "want ok"},
		{base + `, outcomes: [{when: payload.a, then: ok}]`, get, "payload"},
		{`bearer: A`, get, "needs a baseUrl"},
		{base, `credential: apy, http: {path: /a}`, `did you mean "api"`},
		{base, `credential: api, http: {path: "{!id}"}`, "must start with /"},
		{base, `http: {url: "https://api.test{!id}"}`, "cannot decide the scheme, host or port"},
		{base, `http: {url: "https://api.test:{!id}/a"}`, "cannot decide the scheme, host or port"},
		{base, `http: {url: "{!id}"}`, "cannot decide the scheme, host or port"},
		{base, `http: {url: "https://api.test", headers: {host: a}}`, "sets this header itself"},
		{base, `http: {url: "https://api.test", headers: {"{!id}": a}}`, "not a header name"},
		{base, `http: {url: "https://api.test", method: CONNECT}`, "want one of"},
		{base, `http: {url: "https://api.test", json: 1, form: {a: b}}`, "not both"},
		{base, get + `, deletedWhen: body.deleted`, "unknown name body"},
		{base, get + `, checkDeletions: true`, `"*" for all deletions`},
		{base, get + `, maxIds: 2`, "joined to their objects by id"},
		{base, `http: {url: "https://api.test/{!id}"}, maxIds: 2, recordId: .id`, "http.url"},
		{base, `http: {url: "https://api.test/{!payload.a}"}, maxIds: 2, recordId: .id`, "unknown name payload"},
	} {
		if _, err := parseCallout(c.credential, c.read); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s | %s: got %v, want %q", c.credential, c.read, err, c.want)
		}
	}
}

func TestAMistakenLimitIsReportedOnce(t *testing.T) {
	for limit, want := range map[string]string{"100/s": "such as 100/10s", "": "write [] for no limit"} {
		_, err := parseCallout(`baseUrl: "https://api.test", limits: {default: `+limit+`}`,
			`credential: api, http: {path: /a}`)
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "crm.yaml:3: credentials.api.limits.default: ") ||
			!strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%q: got %v", limit, err)
		}
	}
}

func TestSecretInPlaceOfItsNameIsRefusedAndNotRepeated(t *testing.T) {
	const secret = "https://chat.test/hunter2"
	for _, place := range []string{
		`credentials: {api: {secretUrl: %q}}`,
		`credentials: {api: {bearer: %q}}`,
		`credentials: {api: {headers: {Authorization: %q}}}`,
		`credentials: {api: {basic: {username: %q}}}`,
		`credentials: {api: {basic: {username: USER, password: %q}}}`,
		`credentials: {api: {oauth2: {tokenUrl: "https://api.test", clientId: ID, clientSecret: %q}}}`,
		`credentials: {api: {oauth2: {tokenUrl: "https://api.test", clientId: ID, refreshToken: %q}}}`,
		`databases: {main: {postgres: %q}}`,
		`flows: {f: {steps: [{http: {url: "https://api.test", sign: %q}}]}}`,
	} {
		_, err := pack.Parse("crm.yaml", fmt.Appendf(nil, "namespace: crm\nwebhook: false\n"+place, secret))
		if err == nil || !strings.Contains(err.Error(), "never its value") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", place, err)
		}
	}
}

func TestCredentialsAndReadsSurviveStorage(t *testing.T) {
	p, err := parseCallout(
		`per: account, oauth2: {tokenUrl: /t, clientId: ID, refreshToken: REFRESH}, `+
			`limits: {a: 100/10s, b: [1/1s, 250000/24h], c: []}`,
		`credential: api, endpointClass: c, http: {path: /a, query: {id: "{!ids}", limit: 100}}, `+
			`maxIds: 2, recordId: .id`)
	if err != nil {
		t.Fatal(err)
	}
	data, err := p.Encode()
	if err != nil {
		t.Fatal(err)
	}
	stored, err := pack.Decode(data)
	if err != nil || !reflect.DeepEqual(stored.Credentials,
		p.Credentials) || !reflect.DeepEqual(stored.Reads, p.Reads) {
		t.Fatalf("%s came back as %+v, %v", data, stored, err)
	}
	api, _ := stored.Credential("Api")
	windows := pack.Limits{{Calls: 1, Per: time.Second}, {Calls: 250000, Per: 24 * time.Hour}}
	if !slices.Equal(api.Limits["b"], windows) {
		t.Errorf("limits %v, want %v", api.Limits["b"], windows)
	}
	if got := fmt.Sprint(api.AccountSecretNames(), api.SecretNames()); got != "[REFRESH] [ID]" {
		t.Errorf("the secrets of an account and of the operator are %s", got)
	}
}

func FuzzLimit(f *testing.F) {
	for _, seed := range []string{"100/10s", " 1 / 1h30m", "1/0s", "/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var limit, again pack.Limit
		if limit.UnmarshalText([]byte(text)) != nil {
			return
		}
		err := again.UnmarshalText([]byte(limit.String()))
		if err != nil || again != limit || limit.Calls <= 0 || limit.Per <= 0 {
			t.Errorf("%q is %v, and then %v, %v", text, limit, again, err)
		}
	})
}
