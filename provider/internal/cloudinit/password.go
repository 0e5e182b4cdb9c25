package cloudinit

import (
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/GehirnInc/crypt/sha256_crypt"
	"github.com/GehirnInc/crypt/sha512_crypt"
)

var (
	// cryptHash matches whole hashes only, so that a password which merely starts with "$6$" is still hashed.
	cryptHash = regexp.MustCompile(`^\$(` +
		`1\$[^$:\s]{0,8}\$[./\w]{22}|` +
		`2[aby]\$\d\d\$[./\w]{53}|` +
		`5\$(rounds=\d+\$)?[^$:\s]{0,16}\$[./\w]{43}|` +
		`6\$(rounds=\d+\$)?[^$:\s]{0,16}\$[./\w]{86}|` +
		`g?y\$[./\w]+\$[./\w]*\$[./\w]{43}|` +
		`7\$[./\w]+\$[./\w]{43})$`)

	// portableHash matches the hashes that cloud-init recognises under its
	// "password" key. It would take any other for the password itself.
	portableHash = regexp.MustCompile(`^\$(1|2a|2y|5|6)\$`)
)

// maxPasswordSize is the most that libxcrypt checks at login.
const maxPasswordSize = 511

// HashPassword returns a freshly salted SHA-512 crypt hash of password. A value
// that is already a crypt hash is returned as it is, and so is the empty one.
func HashPassword(password string) (string, error) {
	if hash := strings.TrimSpace(password); password == "" || cryptHash.MatchString(hash) {
		return hash, nil
	}
	if strings.ContainsAny(password, "\x00\r\n") {
		return "", errors.New("the password holds a line break or a NUL, which cannot be typed at a login; trim it if it comes from a file")
	}
	if len(password) > maxPasswordSize {
		return "", fmt.Errorf("the password is longer than %d bytes, the most that Linux guests accept", maxPasswordSize)
	}
	hash, err := sha512_crypt.New().Generate([]byte(password), []byte("$6$"+rand.Text()[:16]))
	if err != nil {
		return "", fmt.Errorf("hashing the password: %w", err)
	}
	return hash, nil
}

// IsStoredAs reports whether a password is known to be the one that Proxmox has: the same text, or its SHA-256 crypt hash.
func IsStoredAs(password, stored string) bool {
	return password == stored || sha256_crypt.New().Verify(stored, []byte(password)) == nil
}
