package opennebulasim

import (
	"cmp"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/xmldoc"
)

type vmTemplate struct {
	object
	registered int64
	template   tmpl.Template
}

func (t *vmTemplate) xml(c *Cloud, _ view) string {
	return xmldoc.Element("VMTEMPLATE", t.headerXML(c), t.permissionsXML(), xmldoc.Fields("REGTIME", t.registered), t.template.XML("TEMPLATE"))
}

// templateAPI answers the calls about VM templates.
type templateAPI struct {
	cloud  *Cloud
	nextID int
}

func (api *templateAPI) allocate(a args) (any, *Error) {
	t, err := templateArg(a.text(0), codeInternal)
	if err != nil {
		return nil, err
	}
	if name := api.cloud.restrictedIn(t, nil); name != "" {
		return nil, api.cloud.denied("VM Template includes a restricted attribute %s.", name)
	}
	name := t.Remove("NAME").Get("NAME")
	if problem := cmp.Or(templateKind.newNameProblem(api.cloud, name), pick(t.Storable(), "", "Error transforming the Template to XML.")); problem != "" {
		return nil, fail(codeInternal, "%s", problem)
	}
	id := api.nextID
	api.nextID++
	api.cloud.templates[id] = &vmTemplate{api.cloud.newObject(id, name), api.cloud.now.Unix(), t}
	return id, nil
}

func (api *templateAPI) update(t *vmTemplate, a args) *Error {
	next, err := updated(t.template, a)
	if err == nil {
		t.template = next
	}
	return err
}

func (api *templateAPI) delete(t *vmTemplate, _ args) *Error {
	delete(api.cloud.templates, t.id)
	return nil
}

func (api *templateAPI) instantiate(a args) (any, *Error) {
	source, err := templateKind.get(api.cloud, a.int(0), use)
	if err != nil {
		return nil, err
	}
	if a.flag(4) {
		return nil, fail(codeInternal, "The simulator does not instantiate templates as persistent.")
	}
	extra, err := templateArg(a.text(3), codeInternal)
	if err != nil {
		return nil, err
	}
	if name := api.cloud.restrictedIn(extra, source.template); name != "" {
		return nil, api.cloud.denied("User Template includes a restricted attribute %s.", name)
	}
	t := source.template.Clone()
	t.Merge(extra)
	t.Set("NAME", a.text(1))
	t.Set("TEMPLATE_ID", source.id)
	return api.cloud.creation.create(t, source.name, a.flag(2))
}
