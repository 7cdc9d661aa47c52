package signature

import (
	"encoding/base64"
	"encoding/hex"
	"strings"

	"github.com/sluice/sluice/internal/pack"
)

func encode(encoding pack.Encoding, raw []byte) string {
	switch encoding {
	case pack.Hex:
		return hex.EncodeToString(raw)
	case pack.Base64:
		return base64.StdEncoding.EncodeToString(raw)
	case pack.Base64URL:
		return base64.RawURLEncoding.EncodeToString(raw)
	default:
		return string(raw)
	}
}

// decode takes base64 with or without its padding. It gives no error, since one
// would quote the text, which may be a secret.
func decode(encoding pack.Encoding, text string) ([]byte, bool) {
	var raw []byte
	var err error
	switch encoding {
	case pack.Hex:
		raw, err = hex.DecodeString(text)
	case pack.Base64:
		raw, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
	case pack.Base64URL:
		raw, err = base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	default:
		raw = []byte(text)
	}
	return raw, err == nil && len(raw) > 0
}
