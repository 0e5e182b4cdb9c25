package opennebulasim

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

// install creates the objects of a complete and valid spec.
func (c *Cloud) install(s *Spec) {
	c.durations, c.hypervisor.guests, c.imageManager.downloads = defaultDurations(c.version), map[string]Guest{}, map[string]Download{}
	maps.Copy(c.durations, s.Durations)
	maps.Copy(c.hypervisor.guests, s.Guests)
	maps.Copy(c.imageManager.downloads, s.Downloads)

	c.accounts.groups = map[int]string{0: adminName, 1: "users"}
	c.accounts.users = map[int]*user{0: {0, 0, adminName, c.password}, 1: {1, 0, "serveradmin", digest(c.secret)}}
	for _, u := range s.Users {
		c.accounts.addUser(u)
	}
	c.hosts, c.networks, c.datastores = map[int]*host{}, map[int]*network{}, map[int]*datastore{}
	for id, h := range s.Hosts {
		c.hosts[id] = &host{object: object{id: id, name: h.Name, granted: manage}, spec: h}
	}
	for id, n := range s.Networks {
		c.networks[id] = &network{object: object{id: id, name: n.Name, permissions: ownerOnly, granted: use}, spec: n, leases: map[int]int{}}
	}
	custom := firstCustomID
	for _, d := range s.Datastores {
		id := slices.Index([]string{"system", "default", "files"}, d.Name)
		if id < 0 {
			id, custom = custom, custom+1
		}
		c.datastores[id] = &datastore{object{id: id, name: d.Name, permissions: [9]int{1, 1, 0, 1}, granted: use}, d}
	}
	c.secGroups = map[int]*securityGroup{0: {object{name: "default", permissions: usableByAll}}}
	for i, name := range s.SecurityGroups {
		c.secGroups[firstCustomID+i] = &securityGroup{object{id: firstCustomID + i, name: name, permissions: usableByAll}}
	}
	c.installCatalog(s)
}

func (c *Cloud) installCatalog(s *Spec) {
	c.images, c.templates = map[int]*image{}, map[int]*vmTemplate{}
	c.imageManager.nextID, c.templateAPI.nextID = len(s.Images), len(s.Templates)
	registered := c.installed.Unix()
	for id, spec := range s.Images {
		store, _ := datastoreKind.named(c, 0, spec.Datastore)
		img := &image{
			object: object{id: id, name: spec.Name, permissions: usableByAll}, datastore: store, kind: "OS", size: spec.Size.mib(),
			format: cmp.Or(store.driver().format, "qcow2"), registered: registered, modified: registered, cloneOf: -1,
			template: tmpl.Template{{Name: "DEV_PREFIX", Value: "vd"}},
		}
		img.judged = c.cause.actor.MakeImage(id, nil, nil)
		c.images[id] = img
		c.imageManager.finish(img, "image:"+spec.Name)
	}
	for id, spec := range s.Templates {
		body, _ := tmpl.Parse(spec.Body)
		body.Remove("NAME")
		c.templates[id] = &vmTemplate{object{id: id, name: spec.Name, permissions: usableByAll}, registered, body}
	}
}
