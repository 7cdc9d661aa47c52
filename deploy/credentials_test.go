package deploy_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/sluice/sluice/internal/rig/fleet"
	"github.com/sluice/sluice/testenv"
)

// decentralized returns a server's settings for one operator and account, and
// a user's credentials file.
func decentralized(t *testing.T) (config, creds string) {
	t.Helper()
	keyPair := func(kind nkeys.PrefixByte) (nkeys.KeyPair, string) {
		pair, err := nkeys.CreatePair(kind)
		must(t, err)
		public, err := pair.PublicKey()
		must(t, err)
		return pair, public
	}
	sign := func(claims jwt.Claims, issuer nkeys.KeyPair) string {
		token, err := claims.Encode(issuer)
		must(t, err)
		return token
	}
	operator, operatorID := keyPair(nkeys.PrefixByteOperator)
	account, accountID := keyPair(nkeys.PrefixByteAccount)
	_, systemID := keyPair(nkeys.PrefixByteAccount)
	user, userID := keyPair(nkeys.PrefixByteUser)

	withJetStream := jwt.NewAccountClaims(accountID)
	withJetStream.Limits.DiskStorage, withJetStream.Limits.MemoryStorage = jwt.NoLimit, jwt.NoLimit
	seed, err := user.Seed()
	must(t, err)
	file, err := jwt.FormatUserConfig(sign(jwt.NewUserClaims(userID), account), seed)
	must(t, err)
	return fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload: {%s: %q, %s: %q}\n",
		sign(jwt.NewOperatorClaims(operatorID), operator), systemID,
		accountID, sign(withJetStream, operator),
		systemID, sign(jwt.NewAccountClaims(systemID), operator)), string(file)
}

func TestCredentialsFileAndClientCertificate(t *testing.T) {
	t.Parallel()
	ctx, s := newSite(t)
	config, creds := decentralized(t)
	config += "jetstream {store_dir: $NATS_STORE}\n"
	config += fmt.Sprintf("tls {cert_file: %q, key_file: %q, ca_file: %q, verify: true}\n",
		s.file("server.crt"), s.file("server.key"), s.file("ca.crt"))
	_, err := s.StartNATSWith(ctx, 1, write(t, s.file("server.conf"), config))
	must(t, err)

	destination, packs := testenv.NewDestination(t), t.TempDir()
	write(t, filepath.Join(packs, "crm.yaml"), crmPack)
	up := func(without ...string) (*fleet.Process, error) {
		args := []string{"up", "--packs", packs, "--max-store", "1GiB"}
		return s.Start(ctx, fleet.Command{Program: "sluice", Args: args, Env: append([]string{
			"DESTINATION=" + destination.URL, "NATS_CREDS=" + write(t, s.file("user.creds"), creds),
			"NATS_CA=" + s.file("ca.crt"), "NATS_CERT=" + s.file("server.crt"), "NATS_KEY=" + s.file("server.key"),
		}, without...)})
	}
	for without, want := range map[string]string{"NATS_CREDS=": "Authorization Violation", "NATS_CERT=": "tls"} {
		if _, err := up(without); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %s: got %v, want %s", without, err, want)
		}
	}
	p, err := up()
	must(t, err)
	post(t, p, `{"type":"synced","account":"acme","id":"7"}`)
	if got := destination.Await(t, 1)[0]; got.Field("id") != "7" {
		t.Errorf("the destination got %s", got.Body)
	}
}
