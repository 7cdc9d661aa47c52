package callout

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/url"
	"time"
)

// Trust makes e accept certificate's signatures, and no others.
func (e *Engine) Trust(certificate *x509.Certificate) {
	roots := x509.NewCertPool()
	roots.AddCert(certificate)
	e.transport.close()
	e.transport = newTransport(http.ProxyURL(nil), &tls.Config{RootCAs: roots})
}

// UseProxy stands in for HTTP_PROXY, which never applies to loopback.
func (e *Engine) UseProxy(proxy *url.URL) { e.transport = newTransport(http.ProxyURL(proxy), nil) }

// ParseWait is parseWait.
func ParseWait(text string, now time.Time) time.Duration { return parseWait(text, now) }
