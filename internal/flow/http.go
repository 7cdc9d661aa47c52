package flow

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/outbound/callout"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/internal/pack/formula"
	"github.com/sluice/sluice/pipeline"
)

func (c compiler) http(spec *pack.HTTPStep) (action, error) {
	endpoint, err := c.deps.Callout.Compile(c.pack, c.flow, spec.Request, c.names...)
	return func(ctx context.Context, r *run, key string) (formula.Value, error) {
		call := callout.Call{
			Account: r.inv.Event().Account, Scope: r, IdempotencyKey: r.inv.IdempotencyKey(key), Stop: r.inv.Stop,
		}
		if spec.Sign != "" {
			secret, err := signingKey(c.deps.Secrets, spec.Sign)
			if err != nil {
				// Only the operator can put this right, and every run would meet it.
				return formula.Value{}, &pipeline.WaitError{Reason: err.Error(), Shared: true}
			}
			call.Sign = signer(secret, call.IdempotencyKey)
		}
		reply, err := endpoint.Do(ctx, call)
		if err != nil {
			return formula.Value{}, err
		}
		return formula.Map(reply), nil
	}, err
}

func signingKey(secrets Secrets, name string) ([]byte, error) {
	secret, err := secrets.Secret(name)
	if err != nil {
		return nil, err
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil || len(key) == 0 {
		return nil, fmt.Errorf("secret %s is not a signing key: want whsec_ and then base64", name)
	}
	return key, nil
}

// signer signs a body as the Standard Webhooks specification says.
func signer(key []byte, id string) func(body []byte) ([]callout.Header, error) {
	return func(body []byte) ([]callout.Header, error) {
		timestamp := strconv.FormatInt(time.Now().Unix(), 10)
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(id + "." + timestamp + "."))
		mac.Write(body)
		return []callout.Header{
			{Name: "Webhook-Id", Value: id},
			{Name: "Webhook-Timestamp", Value: timestamp},
			{Name: "Webhook-Signature", Value: "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))},
		}, nil
	}
}
