package callout

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/pipeline"
)

// ErrUnknownAccount says that the operator has not added an account.
var ErrUnknownAccount = errors.New("unknown account")

// A Holder is a credential as one account uses it.
type Holder struct {
	// Credential is a [pack.CanonicalID].
	Credential string `json:"credential"`
	// Account is empty unless the credential is per account.
	Account string `json:"account,omitempty"`
}

// An Account is what the operator supplied for one customer.
type Account struct {
	// BaseURL, if set, replaces the credential's.
	BaseURL string `json:"baseUrl,omitempty"`
	// Secrets holds values by the names that the credential uses.
	Secrets map[string]string `json:"secrets,omitempty"`
}

// A Grant is a line of OAuth 2 tokens, each obtained with the one before.
type Grant struct {
	Holder
	// Origin digests what the operator supplied to start the line. Replicas that
	// disagree on it for a while thus never overwrite each other's tokens.
	Origin pipeline.Digest
}

// A Token is the newest of a Grant.
type Token struct {
	Access  string `json:"access,omitempty"`
	Refresh string `json:"refresh,omitempty"`
	// RenewAt is a while before Access expires. Zero means never.
	RenewAt time.Time `json:"renewAt,omitzero"`
	// Revoked says that the server refused Refresh. It is tried again at RenewAt.
	Revoked bool `json:"revoked,omitempty"`
}

// Accounts keeps accounts and tokens for all replicas.
type Accounts interface {
	// Account returns [ErrUnknownAccount] if there is none. It is called for
	// each call, and the result is not changed.
	Account(ctx context.Context, who Holder) (Account, error)
	// Token returns grant's stored token if it is current. Otherwise it calls
	// renew, on one replica at a time, and stores the result before it returns
	// it. After an error from renew, the stored token is as it was.
	Token(
		ctx context.Context, grant Grant, current func(Token) bool, renew func(context.Context, Token) (Token, error),
	) (Token, error)
}
