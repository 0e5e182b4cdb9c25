package opennebulasim

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

// filesVariable has a grammar of its own, in parsers/vm_file_var_syntax.y.
const filesVariable = "FILES_DS"

// fileToken is one reference and the single character that ends it.
var fileToken = regexp.MustCompile(`^\$(\w+)\[ *(\w+) *= *("[^"]*"|[[:alnum:]]+)(?: *, *(\w+) *= *("[^"]*"|[[:alnum:]]+))? *\](?:[^$\n]|$)`)

// files returns the stored form of a list of files: the source and the name of each.
func (b *contextBuilder) files(v *vm, text string) (stored, problem string) {
	for text != "" {
		m := fileToken.FindStringSubmatch(text)
		if m == nil {
			return "", "syntax error, unexpected RSTRING, expecting VARIABLE"
		}
		text = text[len(m[0]):]
		if !strings.EqualFold(m[1], "FILE") {
			return "", "Must use FILE variable for attribute."
		}
		img, problem := b.file(v, tmpl.Vector{strings.ToUpper(m[2]): strings.Trim(m[3], `"`), strings.ToUpper(m[4]): strings.Trim(m[5], `"`)})
		switch {
		case img == nil:
			return "", problem
		case img.kind != "CONTEXT":
			return "", "Only images of type CONTEXT can be used in FILE_DS attribute."
		case img.state() != "READY":
			return "", fmt.Sprintf("CONTEXT Image '%d' not in READY state.", img.id)
		}
		stored += fmt.Sprintf("%s:'%s' ", img.source, img.name)
	}
	return tmpl.Stored(stored), ""
}

func (b *contextBuilder) file(v *vm, reference tmpl.Vector) (*image, string) {
	if id := reference["IMAGE_ID"]; id != "" {
		return b.cloud.images[tmpl.Number(id)], "Image with ID: " + id + " does not exist"
	}
	owner := pick(reference["IMAGE_UID"] != "", tmpl.Number(reference["IMAGE_UID"]), v.uid)
	for id, user := range b.cloud.accounts.users {
		owner = pick(user.name == reference["IMAGE_UNAME"], id, owner)
	}
	for _, img := range b.cloud.images {
		if img.name == reference["IMAGE"] && img.uid == owner {
			return img, ""
		}
	}
	return nil, fmt.Sprintf("User %d does not own an image with name: %s . Set IMAGE_UNAME or IMAGE_UID of owner.", owner, reference["IMAGE"])
}
