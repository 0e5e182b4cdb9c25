package api

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	goproxmox "github.com/luthermonson/go-proxmox"
)

// Proxmox does not validate its replies, so any value may come as a number or as a string.

// Text is a string that may come as a number.
type Text string

// UnmarshalJSON takes any JSON value.
func (t *Text) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(t))
	}
	if string(data) != "null" {
		*t = Text(data)
	}
	return nil
}

// Number is an integer that may come as a string, a fraction or a boolean.
type Number int64

// UnmarshalJSON takes every spelling of a number.
func (n *Number) UnmarshalJSON(data []byte) error {
	var t Text
	if err := t.UnmarshalJSON(data); err != nil {
		return err
	}
	switch t {
	case "", "false":
		*n = 0
	case "true":
		*n = 1
	default:
		f, err := strconv.ParseFloat(string(t), 64)
		if err != nil {
			return fmt.Errorf("%s is not a number", data)
		}
		*n = Number(f)
	}
	return nil
}

// SplitList splits a list as Proxmox does: at commas, semicolons and spaces.
func SplitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune(",; \t\r\n", r) })
}

// EncodeSSHKeys escapes lines of text in the one way that the server takes for sshkeys and the like.
func EncodeSSHKeys(lines ...string) string { return goproxmox.EncodeSSHKeys(lines...) }

// Flag spells a boolean for a request.
func Flag(on bool) int {
	if on {
		return 1
	}
	return 0
}
