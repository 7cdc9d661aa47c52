package repeats

import (
	"bytes"
	"encoding/hex"
	"testing"

	"github.com/sluice/sluice/pipeline"
)

// The salt and the id are those of the usual AES-128 test vector.
func TestAPageOfVersion1StillKnowsItsID(t *testing.T) {
	stored := must(hex.DecodeString(
		"01" + "000102030405060708090a0b0c0d0e0f" + "0000000000000007" + "0000000000000009" + "69c4e0d86a7b0430d8cd"))
	id := pipeline.Digest(must(hex.DecodeString("00112233445566778899aabbccddeeff")))

	p := must(decodePage(stored))
	var x Index
	defer x.Close()
	x.useSalt(p.salt)
	for f := range p.all() {
		x.known.add(f)
	}
	if !x.Has(id) || p.covered != 7 || p.newest != 9 || !bytes.Equal(p.encode(), stored) {
		t.Errorf("got %+v", p)
	}
}
