package files

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/imagefile"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// A template from the catalogue is downloaded like any URL. The server's own call for it would store
// it under the catalogue's name, which every stack shares, and so nothing would say whose file that is.

// catalogueEntry is where a template is published, and its checksum.
type catalogueEntry struct {
	URL      string `json:"url"`
	Checksum string `json:"checksum,omitempty"`
}

// lookUpTemplate gives an image that names a template its URL and checksum. The record keeps
// those once it has a copy, since the catalogue lists only the newest version.
func (st *Store) lookUpTemplate(ctx context.Context, image Image, record *ImageRecord) (_ Image, err error) {
	if image.Template == "" {
		return image, nil
	}
	if record.Catalogued == nil || len(record.Copies) == 0 {
		record.Catalogued, err = st.findInCatalogue(ctx, image)
		if err != nil {
			return image, err
		}
	}
	image.URL, err = imagefile.ParseURL(record.Catalogued.URL)
	if err == nil {
		image.Checksum, err = imagefile.ParseChecksum(record.Catalogued.Checksum)
	}
	if err != nil {
		return image, fmt.Errorf("template: the catalogue's entry for %s cannot be used: %w", image.Template, err)
	}
	return image, image.Check().Err()
}

// findInCatalogue finds a template by its package, such as debian-12-standard, or by the name of its file.
func (st *Store) findInCatalogue(ctx context.Context, image Image) (*catalogueEntry, error) {
	inv, err := st.cluster.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	node, err := nodeToReach(inv, image.Storage, everyNode, image.Nodes)
	if err != nil {
		return nil, err
	}
	var rows []struct{ Package, Template, Location, SHA512Sum, Architecture api.Text }
	if err := st.cluster.API.Get(ctx, api.Pathf("/nodes/%s/aplinfo", node), nil, &rows); err != nil {
		return nil, err
	}
	var packages, matches []string
	var found catalogueEntry
	for _, row := range rows {
		packages = collections.With(packages, string(row.Package))
		isPackage := strings.EqualFold(string(row.Package), image.Template) && cmp.Or(row.Architecture, "amd64") == "amd64"
		if isPackage || strings.EqualFold(string(row.Template), image.Template) {
			matches = append(matches, string(row.Template))
			found = catalogueEntry{URL: string(row.Location)}
			if row.SHA512Sum != "" {
				found.Checksum = "sha512:" + string(row.SHA512Sum)
			}
		}
	}
	var problems input.Problems
	switch {
	case len(matches) == 0:
		problems.Addf("template", "the catalogue of node %s has no %q. `pveam update` there renews it. %s", node, image.Template, input.Choices(image.Template, packages))
	case len(matches) > 1:
		problems.Addf("template", "the catalogue has several of that name. Choose one: %s", strings.Join(matches, ", "))
	}
	return &found, problems.Err()
}
