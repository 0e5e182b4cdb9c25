package imagefile

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"regexp"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// Checksum is the expected digest of a file as it is published, so before any
// decompression. The zero value is no checksum.
type Checksum struct {
	// Algorithm is md5, sha1, sha224, sha256, sha384 or sha512.
	Algorithm string
	// Hex is in lower case.
	Hex string
}

var (
	algorithms = map[string]func() hash.Hash{
		"md5": md5.New, "sha1": sha1.New, "sha224": sha256.New224,
		"sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New,
	}
	// taggedChecksum matches "sha256:…" and BSD's "SHA256 (file) = …".
	taggedChecksum = regexp.MustCompile(`^(md5|sha-?\d+)(?:sum)?\s*(?:\(.*\))?\s*[:= ]\s*([0-9a-f]+)(?:[ \t]+[^\r\n]+)?$`)
	// bareChecksum matches the digits alone, and a line from sha256sum.
	bareChecksum = regexp.MustCompile(`^()([0-9a-f]+)(?:[ \t]+[^\r\n]+)?$`)
)

// ParseChecksum reads "sha256:…", bare hex digits, or one line of a published checksum file.
func ParseChecksum(text string) (Checksum, error) {
	text = strings.ToLower(input.Trim(text))
	if text == "" {
		return Checksum{}, nil
	}
	match := taggedChecksum.FindStringSubmatch(text)
	if match == nil {
		match = bareChecksum.FindStringSubmatch(text)
	}
	if match == nil {
		return Checksum{}, errors.New("must be one checksum, such as sha256: followed by 64 hex digits")
	}
	c := Checksum{Algorithm: strings.ReplaceAll(match[1], "-", ""), Hex: match[2]}
	for name, newHash := range algorithms {
		digits := 2 * newHash().Size()
		if digits == len(c.Hex) && (c.Algorithm == "" || c.Algorithm == name) {
			return Checksum{name, c.Hex}, nil
		}
		if c.Algorithm == name {
			return Checksum{}, fmt.Errorf("a %s checksum has %d hex digits, and this one has %d. Copy it again", name, digits, len(c.Hex))
		}
	}
	return Checksum{}, fmt.Errorf("is not a checksum of any of these kinds: %s", strings.Join(input.SortedKeys(algorithms), ", "))
}

// String returns the canonical form, or "" for no checksum.
func (c Checksum) String() string {
	if c.Hex == "" {
		return ""
	}
	return c.Algorithm + ":" + c.Hex
}

// MismatchRemedy is what to do about a file that fails its checksum.
const MismatchRemedy = "The checksum must be that of the file as published, before decompression. " +
	"If the file has been updated, take the new checksum from its publisher"

// verifier is a writer that compares what passes through it with a checksum.
type verifier struct {
	want Checksum
	hash hash.Hash
}

func (c Checksum) verifier() *verifier {
	v := &verifier{want: c}
	if c.Hex != "" {
		v.hash = algorithms[c.Algorithm]()
	}
	return v
}

func (v *verifier) Write(p []byte) (int, error) {
	if v.hash == nil {
		return len(p), nil
	}
	return v.hash.Write(p)
}

func (v *verifier) verify() error {
	if v.hash == nil {
		return nil
	}
	if got := hex.EncodeToString(v.hash.Sum(nil)); got != v.want.Hex {
		return fmt.Errorf("checksum mismatch: the file has %s:%s, not %s. %s", v.want.Algorithm, got, v.want, MismatchRemedy)
	}
	return nil
}
