package callout

import (
	"crypto/x509"
	"net/http"
	"net/url"
	"time"
)

// Trust makes e accept certificate's signatures, and no others.
func (e *Engine) Trust(certificate *x509.Certificate) {
	e.transport.tls.RootCAs = x509.NewCertPool()
	e.transport.tls.RootCAs.AddCert(certificate)
}

// UseProxy stands in for HTTP_PROXY, which never applies to loopback.
func (e *Engine) UseProxy(proxy *url.URL) { e.transport.proxy = http.ProxyURL(proxy) }

// AgeConnections has the idle connections reach their time-out now.
func (e *Engine) AgeConnections() {
	for _, p := range e.transport.pools {
		p.mu.Lock()
		for _, c := range p.idle {
			c.idleSince = c.idleSince.Add(-idleTimeout)
		}
		p.reaper.Reset(0)
		p.mu.Unlock()
	}
}

// ParseWait is parseWait.
func ParseWait(text string, now time.Time) time.Duration { return parseWait(text, now) }
