package cloudinit

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

const (
	rfc4716Begin = "---- BEGIN SSH2 PUBLIC KEY ----"
	rfc4716End   = "---- END SSH2 PUBLIC KEY ----"
)

var (
	privateKey = regexp.MustCompile(`BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File`)
	// embeddedKey finds a key in a comment, where two files without a final newline were joined.
	embeddedKey = regexp.MustCompile(`(ssh-|ecdsa-sha2-|sk-)[\w@.-]+\s+AAAA[\w+/]{20}`)
	lineEnd     = regexp.MustCompile(`\r*\n|\r`)
)

// ParseSSHKeys returns the public keys in entries, each as one authorized_keys
// line with its options and comment, in order and without repeats.
//
// An entry may hold several keys, comment lines, and keys in the format of
// RFC 4716. The error never quotes an entry, which might be a private key.
func ParseSSHKeys(entries []string) ([]string, error) {
	var keys []string
	for i, entry := range entries {
		parsed, err := parseEntry(entry)
		if err != nil {
			if len(entries) > 1 {
				err = fmt.Errorf("entry %d: %w", i+1, err)
			}
			return nil, err
		}
		for _, key := range parsed {
			if !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys, nil
}

func parseEntry(entry string) ([]string, error) {
	if privateKey.MatchString(entry) {
		return nil, errors.New("this is a private key; give the public one, from the .pub file")
	}
	err := checkEncoding(entry)
	if err != nil {
		return nil, err
	}
	lines := lineEnd.Split(strings.NewReplacer(byteOrderMark, "", noBreakSpace, " ").Replace(entry), -1)
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
	}
	var keys []string
	for i := 0; i < len(lines); i++ {
		line := lines[i]
		number := i + 1
		if line == "" || line[0] == '#' {
			continue
		}
		if line == rfc4716Begin {
			length := slices.Index(lines[i:], rfc4716End)
			if length < 0 {
				return nil, fmt.Errorf("the key that starts on line %d lacks its last line, %q", number, rfc4716End)
			}
			line = fromRFC4716(lines[i+1 : i+length])
			i += length
		}
		key, err := parseKeyLine(line)
		if err != nil {
			return nil, fmt.Errorf("line %d %w", number, err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func parseKeyLine(line string) (string, error) {
	key, comment, options, _, err := ssh.ParseAuthorizedKey([]byte(line))
	switch {
	case err != nil && strings.HasSuffix(line, ".pub"):
		return "", errors.New("is a file name; give the content of the file")
	case err != nil:
		return "", errors.New(`is not an SSH public key; give it whole and on one line, as in "ssh-ed25519 AAAA… comment"`)
	case embeddedKey.MatchString(comment):
		return "", errors.New("holds two keys; put each on a line of its own")
	case slices.ContainsFunc(options, func(o string) bool { return !keyOption.MatchString(o) }):
		return "", errors.New("has text before the key that is not an authorized_keys option")
	}
	return strings.TrimSpace(strings.Join([]string{
		strings.Join(options, ","), key.Type(), base64.StdEncoding.EncodeToString(key.Marshal()), comment,
	}, " ")), nil
}

// keyOption matches the options of sshd(8), which ignores a key that has any other.
var keyOption = regexp.MustCompile(`(?i)^((no-)?(agent-forwarding|port-forwarding|pty|user-rc|x11-forwarding|touch-required|verify-required)` +
	`|restrict|cert-authority|(command|environment|expiry-time|from|permitlisten|permitopen|principals|tunnel)=".*")$`)

// fromRFC4716 turns the inside of a key block into an authorized_keys line, or "" if it holds no key.
func fromRFC4716(lines []string) string {
	var body, comment string
	for line := range strings.SplitSeq(strings.ReplaceAll(strings.Join(lines, "\n"), "\\\n", ""), "\n") {
		name, value, isHeader := strings.Cut(line, ":")
		if !isHeader {
			body += line
		} else if strings.EqualFold(name, "Comment") {
			comment = strings.Trim(strings.TrimSpace(value), `"`)
		}
	}
	blob, err := base64.StdEncoding.DecodeString(body)
	if err != nil {
		return ""
	}
	key, err := ssh.ParsePublicKey(blob)
	if err != nil {
		return ""
	}
	return key.Type() + " " + body + " " + comment
}
