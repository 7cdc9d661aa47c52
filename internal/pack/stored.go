package pack

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// formatVersion is the pack format that this release reads and writes.
const formatVersion = 1

// A storedPack is a pack with what only its stored form says.
type storedPack struct {
	Pack
	Defaulted []string `json:"defaulted,omitempty"`
}

// Encode returns the stored form of a pack: JSON, with what it extends and its
// vars resolved. Equal packs give equal bytes.
func (p *Pack) Encode() ([]byte, error) {
	stored := storedPack{Pack: *p}
	if len(p.Vars) > 0 {
		stored.Defaulted = p.defaulted
	}
	stored.Version = formatVersion
	data, err := json.Marshal(stored)
	if err != nil {
		return nil, fmt.Errorf("encode pack %s: %w", p.Namespace, err)
	}
	return data, nil
}

// Decode reads and checks the stored form of a pack.
func Decode(data []byte) (*Pack, error) {
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, fmt.Errorf("decode pack: %w", err)
	}
	if err := checkVersion(head.Version); err != nil {
		return nil, err
	}
	var stored storedPack
	if err := unmarshalStrictly(data, &stored); err != nil {
		return nil, fmt.Errorf("decode pack: %w", err)
	}
	p := stored.Pack
	p.defaulted = stored.Defaulted
	if err := p.mistakes().Err(); err != nil {
		return nil, fmt.Errorf("pack %s: %w", p.Namespace, err)
	}
	return &p, nil
}

func checkVersion(version int) error {
	if version > formatVersion {
		return fmt.Errorf("the pack is in format %d, and this Sluice reads up to %d: upgrade it", version, formatVersion)
	}
	return nil
}

func unmarshalStrictly(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}
