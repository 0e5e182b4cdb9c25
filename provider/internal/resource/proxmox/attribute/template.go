package attribute

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// The template of a backup's notes is one line, with line ends and backslashes escaped (verify_notes_template in VZDump.pm).

const maxTemplate = 1024

var (
	templateEscaper   = strings.NewReplacer(`\`, `\\`, "\r\n", `\n`, "\n", `\n`, "\r", `\n`)
	templateUnescaper = strings.NewReplacer(`\\`, `\`, `\n`, "\n")
	templateVariable  = regexp.MustCompile(`\{\{([^\s{}]+)\}\}`)
	templateVariables = []string{"cluster", "guestname", "node", "vmid"}
)

func encodeTemplate(text string) (string, error) {
	for _, m := range templateVariable.FindAllStringSubmatch(text, -1) {
		if !slices.Contains(templateVariables, m[1]) {
			return "", fmt.Errorf("there is no variable %s. %s", m[0], input.Choices(m[1], templateVariables))
		}
	}
	line := templateEscaper.Replace(text)
	if length := utf8.RuneCountInString(line); length > maxTemplate {
		return "", fmt.Errorf("is %d characters long with its line ends escaped, past the limit of %d. Shorten it", length, maxTemplate)
	}
	return line, nil
}
