package testenv

import (
	"net/http/httptest"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/rig/standin"
)

// VendorLimits are the rules that a [Vendor] enforces. Zero fields set none.
type VendorLimits struct {
	// MaxIDs refuses a larger batch with 400.
	MaxIDs int
	// Calls refuses with 429 an account's calls past this many in any Per.
	Calls int
	Per   time.Duration
}

// A Vendor is a stand-in CRM. A call's bearer token is its account's name.
// This read fits it:
//
//	http: {method: POST, path: /contacts/batch, json: {ids: "{!ids}"}}
//	records: .results
//	recordId: .id
//
// A record looks like {"id":"42","version":3}.
type Vendor struct {
	// URL is the credential's baseUrl.
	URL string
	crm *standin.CRM
}

// NewVendor starts a Vendor with no contacts.
func NewVendor(t testing.TB, limits VendorLimits) *Vendor {
	t.Helper()
	crm := &standin.CRM{MaxIDs: limits.MaxIDs, Limit: limits.Calls, Window: limits.Per}
	server := httptest.NewServer(crm)
	t.Cleanup(server.Close)
	return &Vendor{URL: server.URL, crm: crm}
}

// Edit creates or changes a contact, and returns its new version.
func (v *Vendor) Edit(account, id string) int { return v.crm.Edit(account, id) }

// Calls counts an account's batch reads.
func (v *Vendor) Calls(account string) int { return v.crm.Usage(account).Calls }

// Throttled counts those of an account's calls that got a 429.
func (v *Vendor) Throttled(account string) int { return v.crm.Usage(account).Throttled }
