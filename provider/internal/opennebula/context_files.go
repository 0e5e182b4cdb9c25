package opennebula

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// addressFiles lists images to put on the context CD. The server reads it by a grammar of
// its own (parsers/vm_file_var_syntax.y), and stores the source and the name of each.
const addressFiles = Context + "/FILES_DS"

// contextImage is the type of image that it takes.
const contextImage = 5

var filePattern = regexp.MustCompile(`^(?i)\$FILE\[ *(?:IMAGE_ID *= *(\d+|"\d+")|IMAGE *= *([a-z0-9]+|"[^"]+")` +
	`(?: *, *IMAGE_(?:UNAME|UID) *= *([a-z0-9]+|"[^"]+"))?) *\](?: |$)`)

// A contextFile names an image by its id, or by its name and perhaps its owner.
type contextFile struct{ id, name, owner string }

func parseFiles(text string) (files []contextFile, err error) {
	for text = storedText(text); text != ""; {
		m := filePattern.FindStringSubmatch(text)
		if m == nil {
			return nil, errors.New(`is not a list of files. Write $FILE[IMAGE_ID=7] or $FILE[IMAGE="setup.sh", IMAGE_UNAME="owner"] ` +
				"for each, with one space between them")
		}
		files = append(files, contextFile{strings.Trim(m[1], `"`), strings.Trim(m[2], `"`), strings.Trim(m[3], `"`)})
		text = text[len(m[0]):]
	}
	return files, nil
}

// checkFiles finds the mistakes in a list of files that is about to be written.
func (p settingsPlanner) checkFiles() {
	setting, declared := p.spec.Settings[addressFiles]
	if !declared {
		return
	}
	path := setting.Paths[0]
	files, _ := parseFiles(setting.Value)
	var stored []string
	for _, file := range files {
		image := p.findFile(path, file)
		if image != nil && image.number("TYPE") != contextImage {
			p.draft.Problems.Addf(path, "image %d is not of type CONTEXT. Name a file from a datastore for files", image.id())
		}
		stored = append(stored, fmt.Sprintf("%s:'%s'", image.text("SOURCE"), image.text("NAME")))
	}
	// Before 6.2, updateconf reports success and keeps the old list.
	if p.vm.element != nil && !p.catalog.session.atLeast(6, 2) && strings.Join(stored, " ") != p.vm.value(addressFiles) {
		p.draft.Problems.Addf(path, "OpenNebula can change the files of a VM only from 6.2 on. Set it back, or rebuild the VM with `pulumi up --replace`")
	}
}

// findFile looks a name up as the server does: among the images of one user, by default the VM's owner.
func (p settingsPlanner) findFile(path string, file contextFile) *element {
	if file.name == "" {
		return p.lookUp(p.draft, path, images, file.id)
	}
	owner := cmp.Or(file.owner, p.vm.text("UID"), fmt.Sprint(p.catalog.session.user))
	named := func(image *element) bool { return image.text("NAME") == file.name }
	image := first(p.catalog.pools[images], func(image *element) bool {
		return named(image) && refersTo(owner, image.text("UID"), image.text("UNAME"))
	})
	if image != nil {
		return image
	}
	if other := first(p.catalog.pools[images], named); other != nil {
		p.draft.Problems.Addf(path, "the image %q belongs to %s. Write $FILE[IMAGE=%[1]q, IMAGE_UNAME=%[2]q]", file.name, other.text("UNAME"))
		return nil
	}
	return p.lookUp(p.draft, path, images, file.name)
}
