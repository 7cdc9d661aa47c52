// Package console serves the web console: a page that holds no data, and an
// API that passes its requests to the control service.
//
// The token travels in a header, never in a cookie, which a browser would also
// send to every other port of the host.
package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"embed"
	"io/fs"
	"net/http"
	"strings"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/internal/pack"
)

//go:embed web
var web embed.FS

// policy lets the page load only its own files, and turn no text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// Config is what a console works with.
type Config struct {
	Control api.Asker
	// Packs returns those in force.
	Packs func() []*pack.Pack
	Token *Token
}

// NewHandler returns the console, for the root of a port.
func NewHandler(cfg Config) http.Handler {
	files, _ := fs.Sub(web, "web") // the name is valid
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	mux.Handle("POST /api/", guard(cfg.Token, newAPI(cfg)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// guard lets through the requests that have the token and come from no other site.
func guard(token *Token, next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if origins.Check(r) != nil {
			refuse(w, http.StatusForbidden, "requests from other sites are refused")
			return
		}
		want, _, err := token.own.Value()
		if err != nil {
			refuse(w, http.StatusServiceUnavailable, "the console has no usable token: see the secret "+TokenSecret)
			return
		}
		// Digests are compared, so that the time does not give the length away.
		got, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		a, b := sha256.Sum256([]byte(got)), sha256.Sum256([]byte(want))
		if subtle.ConstantTimeCompare(a[:], b[:]) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			refuse(w, http.StatusUnauthorized, "the console's token is missing or wrong")
			return
		}
		next.ServeHTTP(w, r)
	})
}
