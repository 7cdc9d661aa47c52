package callout_test

import (
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack/formula"
)

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", "text/plain")
	_, _ = io.WriteString(
		w,
		strings.Join(
			strings.Fields(
				r.Method+" "+r.RequestURI+" "+r.Header.Get("Content-Type")+" "+r.Header.Get("X-V")+" "+string(body),
			),
			" ",
		),
	)
}

func TestRequestsAreWrittenAsDeclared(t *testing.T) {
	server := serve(t, echo)
	engine := newEngine(t, callout.Options{})
	for _, c := range []struct{ request, value, want string }{
		{`path: "/a/{!v}/b"`, `"x/y?z#é %"`, "GET /v1/a/x%2Fy%3Fz%23%C3%A9%20%25/b?key=1"},
		{`path: "/a?q={!v}", query: {r: "<{!v}>"}`, `"a&b=c"`, "GET /v1/a?key=1&q=a%26b%3Dc&r=%3Ca%26b%3Dc%3E"},
		{`path: "/ä b/{!v}.json", method: delete`, `9007199254740993`, "DELETE /v1/%C3%A4%20b/9007199254740993.json?key=1"},
		{`query: {id: "{!v}"}`, `[1,"2 3"]`, "GET /v1/?key=1&id=1&id=2%203"},
		{`form: {b: "{!v}", "a[]": x}`, `"1+1&2"`, "POST /v1/?key=1 application/x-www-form-urlencoded a%5B%5D=x&b=1%2B1%262"},
		{`json: {price: "{!v}"}, headers: {x-v: "{!v}"}`, `19.10`, `POST /v1/?key=1 application/json 19.10 {"price":19.10}`},
		{`json: "{!v}", headers: {content-type: text/x}`, `"{!1+1}"`, `POST /v1/?key=1 text/x "{!1+1}"`},
	} {
		endpoint := compile(t, engine, "credential: api, "+c.request, `baseUrl: "`+server.URL+`/v1/?key=1"`)
		reply, err := endpoint.Do(t.Context(), callout.Call{Scope: formula.Vars{"v": formula.JSON([]byte(c.value))}})
		if err != nil {
			t.Errorf("%s: %v", c.request, err)
		} else if string(reply.Body) != c.want {
			t.Errorf("%s sent\n%s, want\n%s", c.request, reply.Body, c.want)
		}
	}
}

func TestEmptyHeaderIsLeftOut(t *testing.T) {
	var got http.Header
	engine := newEngine(
		t,
		callout.Options{Transport: offline(func(_ http.ResponseWriter, r *http.Request) { got = r.Header })},
	)
	endpoint := compile(
		t,
		engine,
		`url: "http://api.test", headers: {X-V: "{!v ?? ''}", Idempotency-Key: "{!v ?? ''}"}`,
		"",
	)
	for value, want := range map[string][]string{`"a"`: {"a"}, `""`: nil, `null`: nil} {
		call := callout.Call{Scope: formula.Vars{"v": formula.JSON([]byte(value))}, IdempotencyKey: "key"}
		if _, err := endpoint.Do(t.Context(), call); err != nil {
			t.Fatal(err)
		}
		if !slices.Equal(got["X-V"], want) {
			t.Errorf("%s was sent as %q", value, got["X-V"])
		}
		if want == nil && got.Get("Idempotency-Key") != "key" {
			t.Errorf("%s displaced Sluice's own header: %v", value, got)
		}
	}
}

func TestUnsafeDataIsDeadAndNeverSent(t *testing.T) {
	engine := newEngine(
		t,
		callout.Options{
			Transport: offline(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("sent %s", r.URL) }),
		},
	)
	for request, values := range map[string][]string{
		`url: "http://api.test/a/{!v}/b"`:              {`".."`, `"."`, `""`, `"/"`, `"../x"`, `"x\\.."`, `"..;x"`, `null`},
		`url: "http://api.test/a/.{!v}"`:               {`"."`, `""`},
		`url: "http://api.test/a/{!v}{!v}"`:            {`"."`},
		`url: "http://api.test/a/%2{!v}"`:              {`"e"`},
		`url: "http://api.test", query: {a: "{!v}"}`:   {`null`, `[1,null]`},
		`url: "http://api.test", headers: {a: "{!v}"}`: {`"x\r\nEvil: 1"`, `"\u0000"`, `null`},
	} {
		for _, value := range values {
			_, err := compile(
				t,
				engine,
				request,
				"",
			).Do(
				t.Context(),
				callout.Call{Scope: formula.Vars{"v": formula.JSON([]byte(value))}},
			)
			if meaning(err) != "dead" {
				t.Errorf("%s with %s: %v", request, value, err)
			}
		}
	}
}

func FuzzDataStaysInItsPlace(f *testing.F) {
	for _, seed := range []string{"42", "a/b", "../..", "%2e%2e", "@evil.test", "?a=b#c", "\xff\n", "a+b c"} {
		f.Add(seed)
	}
	var sent *url.URL
	engine := newEngine(
		f,
		callout.Options{Transport: offline(func(_ http.ResponseWriter, r *http.Request) { sent = r.URL })},
	)
	endpoint := compile(f, engine, `url: "http://api.test/items/{!v}/notes?q={!v}"`, "")
	f.Fuzz(func(t *testing.T, value string) {
		if _, err := endpoint.Do(t.Context(), with(value)); err != nil {
			return
		}
		resolved := path.Clean(sent.Path)
		if sent.Host != "api.test" || strings.Count(sent.EscapedPath(), "/") != 3 || sent.Path != "/items/"+value+"/notes" ||
			!strings.HasPrefix(resolved, "/items/") ||
			resolved == "/items/notes" ||
			len(sent.Query()) != 1 ||
			sent.Query().Get("q") != value {
			t.Errorf("%q was sent as %s", value, sent)
		}
	})
}

func TestKeyAndSignatureAreSent(t *testing.T) {
	var got http.Header
	engine := newEngine(
		t,
		callout.Options{Transport: offline(func(_ http.ResponseWriter, r *http.Request) { got = r.Header })},
	)
	call := with("hi")
	call.IdempotencyKey = "key"
	call.Sign = func(body []byte) ([]callout.Header, error) {
		return []callout.Header{{Name: "Signed", Value: string(body)}}, nil
	}
	if _, err := compile(t, engine, `url: "http://api.test", json: "{!v}"`, "").Do(t.Context(), call); err != nil {
		t.Fatal(err)
	}
	if got.Get("Idempotency-Key") != "key" || got.Get("Signed") != `"hi"` {
		t.Errorf("sent %v", got)
	}
}
