package proxmox

import (
	"encoding/json"
	"fmt"
	"strconv"
)

// Proxmox does not validate its replies, so any value may come as a number or as a string.

// text is a string that may come as a number.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(t))
	}
	if string(data) != "null" {
		*t = text(data)
	}
	return nil
}

// number is an integer that may come as a string, a fraction or a boolean.
type number int64

func (n *number) UnmarshalJSON(data []byte) error {
	var t text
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
		*n = number(f)
	}
	return nil
}
